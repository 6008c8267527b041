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


@pytest.mark.parametrize("body", ["nop", "dma dst=y[4] src=x+4[4] semaphore=s16"])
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
        ({"x": np.empty(0)}, "`x`"),
    ],
)
def test_a_wrong_input_is_named(copier, inputs, cause):
    with pytest.raises(hadal.InputError, match=cause):
        copier("f32", 4).run(inputs)
