"""`pytest --hadal` runs a suite, unedited, with Hadal as its `nki`. Without that flag this plugin does nothing."""

import pytest

from ._errors import InputError


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hadal", "NKI kernels on Hadal")
    group.addoption("--hadal", action="store_true", help="make `import nki` give Hadal's")
    group.addoption("--hadal-nki-version", metavar="VERSION", help="as --hadal, behaving as this release of NKI")
    group.addoption("--hadal-target", metavar="CHIP", help="as --hadal, for trn1, trn2 or trn3")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A `conftest.py` may import `nki` already."""
    options = early_config.known_args_namespace
    if options.hadal or options.hadal_nki_version or options.hadal_target:
        from .nki import _settings, install

        try:
            _settings.choose_target(options.hadal_target)
            install(options.hadal_nki_version)
        except InputError as why:
            raise pytest.UsageError(str(why)) from None
