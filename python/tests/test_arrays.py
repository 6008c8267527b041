import multiprocessing
import threading
import time

import ml_dtypes
import numpy as np
import pytest

import hadal

VALUES = np.array([[1, -2, 3], [0.5, 6, -7]], np.float32)


class Foreign:
    """Offers DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


@pytest.mark.parametrize(
    "array",
    [
        VALUES,
        VALUES.astype(">f8"),
        VALUES.astype(ml_dtypes.bfloat16),
        VALUES.ravel(),
        VALUES[None],
        VALUES.tolist(),
        np.asfortranarray(VALUES),
        np.repeat(VALUES, 2, axis=1)[:, ::2],
        Foreign(VALUES),
        Foreign(np.broadcast_to(VALUES, (1, 2, 3))),
        Foreign(np.asfortranarray(VALUES)),
    ],
)
def test_any_layout_gives_the_same_result(copier, array):
    np.testing.assert_array_equal(copier("f32", 4).run(x=array)["y"], VALUES, strict=True)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3", "float8_e5m2", "float16", "int8"])
def test_narrow_types_come_back_as_themselves(copier, name):
    array = VALUES.astype(name)
    result = copier(name, array.itemsize).run(x=array)["y"]
    assert result.dtype == array.dtype and result.tobytes() == array.tobytes()


def test_jax_arrays_pass_through_dlpack(copier):
    jnp = pytest.importorskip("jax.numpy")
    result = copier("bf16", 2).run(x=jnp.asarray(VALUES, jnp.bfloat16))["y"]
    np.testing.assert_array_equal(result.astype(np.float32), VALUES)


def test_names_that_are_no_identifiers_go_in_a_dict(copier):
    np.testing.assert_array_equal(copier("f32", 4, "input:0").run({"input:0": VALUES})["y"], VALUES)


@pytest.mark.parametrize("body", ["nop", "dma dst=y[4] src=x+4[4] semaphore=s16\nnop wait=s16>=16"])
def test_an_input_is_never_written(body):
    program = hadal.assemble(f".target trn2\n.input x f32[2]\n.output y f32[2] alias=x\n.engine sp\n{body}")
    x = np.array([1, 2], np.float32)
    y = program.run(x=x)["y"]
    assert y.tolist() == [1 if body == "nop" else 2, 2]
    y[:] = 0
    assert x.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({}, "`x`.* is missing"),
        ({"x": VALUES.T}, r"\[3, 2\]"),
        ({"x": VALUES, "z": VALUES}, "no input `z`"),
        ({"x": None}, "objects"),
        ({"x": VALUES.astype(np.complex64)}, "`x`"),
        ({"x": [[1], [2, 3]]}, "`x`"),
        ({"x": VALUES.astype(float) * 1e38}, r"element \[1, 1\].* cannot hold"),
        ({"x": VALUES.astype(ml_dtypes.float6_e2m3fn)}, "the chip lacks"),
        ({"x": np.empty(0)}, "`x`"),
    ],
)
def test_a_wrong_input_is_named(copier, inputs, cause):
    with pytest.raises(hadal.InputError, match=cause):
        copier("f32", 4).run(inputs)


def test_fp8_that_the_type_cannot_hold_is_refused(copier):
    x = np.array([[1, 240, 256], [288, 448, 1]], ml_dtypes.float8_e4m3fn)
    with pytest.raises(hadal.InputError, match=r"\[0, 2\] is 256"):
        copier("float8_e4m3", 1).run(x=x)


def test_a_narrow_result_computes_like_any_array(copier):
    y = copier("bf16", 2).run(x=VALUES)["y"]
    assert type(y.max()) is ml_dtypes.bfloat16 and type(y > 0) is np.ndarray
    assert (y + y).tolist() == (2 * VALUES).tolist()


def test_an_x4_tensor_takes_words_records_or_values(copier):
    program = copier("float8_e4m3fn_x4", 4)
    values = np.repeat(VALUES, 4, axis=1)
    words = values.astype(ml_dtypes.float8_e4m3fn).view(np.uint32)
    for x in [words, words.view([("float8_e4m3fn_x4", "<u4")]), values, values.reshape(2, 3, 4)]:
        np.testing.assert_array_equal(program.run(x=x)["y"], words, strict=True)


# Counts for a while, and then copies the first word of a large input.
SLOW = """
    .target trn2
    .input x u32[1048576]
    .output y u32[1]
    .engine sp
    again:
    alu op=add dst=r1 src0=r1 imm=1
    branch condition=lt left=r1 imm=3000000 target=again
    dma dst=y[4] src=x[4] semaphore=s16
    nop wait=s16>=16
"""


@pytest.mark.parametrize("kind", ["whole", "part", "foreign"])
def test_another_thread_cannot_change_an_input_during_a_run(kind):
    program, memory = hadal.assemble(SLOW, unchecked=True), np.zeros((2 if kind == "part" else 1) << 20, np.uint32)
    x = memory[: 1 << 20]
    results = []
    runner = threading.Thread(target=lambda: results.append(program.run(x=Foreign(x) if kind == "foreign" else x)))
    runner.start()
    started = time.process_time()
    while runner.is_alive() and time.process_time() < started + 0.05:
        time.sleep(0.005)
    # An array that is all of its memory is locked. Any other has been copied.
    is_locked = not (x.flags.writeable or memory.flags.writeable)
    assert not runner.is_alive() or is_locked == (kind == "whole")
    if not is_locked:
        x[0] = 7
    runner.join()
    assert results[0]["y"][0] == 0 and x.flags.writeable and memory.flags.writeable


def convert_and_copy(value):
    text = ".target trn2\n.input x bf16[512,512]\n.output y bf16[512,512]\n.engine sp\n"
    program = hadal.assemble(text + "dma dst=y[1024,512] src=x[1024,512] semaphore=s16\nnop wait=s16>=16")
    return float(program.run(x=np.full((512, 512), value, np.float32))["y"][-1, -1])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_runs_too():
    assert convert_and_copy(1) == 1
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(convert_and_copy, [2]).get(timeout=60) == 2
