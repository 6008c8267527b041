import warnings

import pytest

import hadal.nki


@pytest.fixture(autouse=True)
def target(monkeypatch):
    """Starts each test on Trn3 with a clean environment and strict warnings. Call it to choose another chip."""
    for variable in ("HADAL_UNWRITTEN", "HADAL_SPILLS", "NKI_NC_VERSION", "NKI_PRECISE_FP"):
        monkeypatch.delenv(variable, raising=False)

    def choose(name):
        monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", name)

    choose("trn3")
    with warnings.catch_warnings():
        warnings.simplefilter("error", hadal.nki.KernelWarning)
        yield choose


@pytest.fixture(params=["trn1", "trn2", "trn3"])
def each_target(request, target):
    target(request.param)
    return request.param


@pytest.fixture(params=["trn2", "trn3"])
def newer_targets(request, target):
    target(request.param)
    return request.param
