"""Random numbers. Their distributions are the chip's, but their bits are not."""

from .._errors import fail
from .._recorder import Instruction, recorder
from .._tensor import NkiTensor
from .._types import INTEGERS, WIDTH
from . import constants
from ._operands import Engine, Scalar, alike, engine_of, for_gpsimd, read, same_type, scalar, shaped, typed, write


def dropout(dst: NkiTensor, data: NkiTensor, prob: Scalar, name: str | None = None) -> Instruction:
    """Copies `data`, making each element zero with the probability `prob`, a number or a (P, 1) tile."""
    fields = {"dst": write(dst), "data": read(data, "data"), "prob": scalar(prob, "prob", data, data.dtype in INTEGERS)}
    alike(dst, "dst", data, "data")
    same_type(dst, "dst", data, "data")
    return recorder().emit("dropout", fields, name)


def rng(dst: NkiTensor, engine: Engine = constants.engine.vector, name: str | None = None) -> Instruction:
    """Fills a tile of integers with random bits, on the vector engine or, from Trn2 on, the GpSimd engine."""
    active = recorder()
    target, wish = write(dst), engine_of(engine, "vector", "gpsimd")
    typed(dst, "dst", INTEGERS)
    if wish == "gpsimd":
        active.need(3, "the GpSimd engine's generator")
        for_gpsimd(dst=dst)
    return active.emit("rng", {"dst": target, "engine": wish}, name)


def set_rng_seed(src_seeds: NkiTensor, name: str | None = None) -> Instruction:
    """Seeds the vector engine's generator from a (1, 1) tile of 32 bits."""
    seeds = read(src_seeds, "src_seeds")
    shaped(src_seeds, "src_seeds", 1, 1)
    if WIDTH[src_seeds.dtype] != 4:
        fail(f"`src_seeds` is {src_seeds.dtype}, but must have a type of 32 bits")
    return recorder().emit("set_rng_seed", {"src_seeds": seeds}, name)


def _state(state: NkiTensor, role: str, engine: Engine) -> str:
    by_vector = engine_of(engine, "vector", "gpsimd") == "vector"
    recorder().need(4 if by_vector else 3, "the vector engine's state" if by_vector else "it")
    typed(state, role, ("uint32",))
    shaped(state, role, state.shape[0], 24 if by_vector else 6)
    if not by_vector:
        for_gpsimd(**{role: state})
    return "vector" if by_vector else "gpsimd"


def rand_set_state(
    src_seeds: NkiTensor, engine: Engine = constants.engine.gpsimd, name: str | None = None
) -> Instruction:
    """Sets each partition's generator: 6 uint32 for the GpSimd engine (Trn2), or 24 for the vector engine (Trn3)."""
    fields = {"src_seeds": read(src_seeds, "src_seeds"), "engine": _state(src_seeds, "src_seeds", engine)}
    return recorder().emit("rand_set_state", fields, name)


def rand_get_state(dst: NkiTensor, engine: Engine = constants.engine.gpsimd, name: str | None = None) -> Instruction:
    """Stores each partition's generator, in the form that `rand_set_state` takes."""
    return recorder().emit("rand_get_state", {"dst": write(dst), "engine": _state(dst, "dst", engine)}, name)


def rand2(dst: NkiTensor, min: Scalar, max: Scalar, name: str | None = None) -> Instruction:
    """Fills a tile with numbers drawn evenly between `min` and `max`, numbers or (P, 1) tiles. Needs Trn3."""
    active = recorder()
    active.need(4)
    target = write(dst)
    low, high = scalar(min, "min", dst, fp32=True), scalar(max, "max", dst, fp32=True)
    if isinstance(low, float) and isinstance(high, float) and not low < high:
        fail(f"`min` is {low}, but must be below `max`, {high}")
    return active.emit("rand2", {"dst": target, "min": low, "max": high}, name)
