"""Making `import nki` give Hadal's."""

import importlib.util
import logging
import sys
from importlib.machinery import ModuleSpec

from . import _settings

_MODULES = ("", ".isa", ".isa.constants", ".language", ".collectives", ".dtype", ".typing")
_LEGACY_MODULES = {
    **{name: f".legacy{name}" for name in ("", ".isa", ".language", ".compiler")},
    **{name: name for name in (".isa.constants", ".typing")},
}


def install(version: str | None = None) -> None:
    """Makes `import nki` and `import neuronxcc.nki` give Hadal's, in this process. Call it before they are imported.

    With a `version` such as "0.3", kernels behave as under that release of NKI where releases differ.
    """
    _settings.choose_version(version)
    for name in _MODULES:
        sys.modules[f"nki{name}"] = importlib.import_module(f"{__package__}{name}")
    vars(sys.modules["nki"])["__version__"] = _settings.version()
    for name, ours in _LEGACY_MODULES.items():
        sys.modules[f"neuronxcc.nki{name}"] = importlib.import_module(f"{__package__}{ours}")
    if "neuronxcc" not in sys.modules:
        # The rest of AWS's package stays importable, if it is installed.
        found = importlib.util.find_spec("neuronxcc")
        package = ModuleSpec("neuronxcc", None, is_package=True)
        package.submodule_search_locations = list(found.submodule_search_locations or []) if found else []
        sys.modules["neuronxcc"] = importlib.util.module_from_spec(package)
    vars(sys.modules["neuronxcc"])["nki"] = sys.modules["neuronxcc.nki"]
    # Importing AWS's package defines this level, and kernels' files use it.
    vars(logging).setdefault("OFF", logging.CRITICAL + 1)
