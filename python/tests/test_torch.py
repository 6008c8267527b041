import numpy as np
import pytest

import hadal

torch = pytest.importorskip("torch")

VALUES = [[1, 2, 4], [0.5, 2, 1]]
FLOATS = ["float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


@pytest.mark.parametrize("name", FLOATS + INTEGERS)
def test_each_type_goes_in_and_comes_back(copier, name):
    x = torch.tensor(VALUES).to(getattr(torch, name))
    result = copier(name, x.element_size()).run(x=x)["y"]
    y = torch.from_dlpack(result)
    assert (y.dtype, y.data_ptr()) == (x.dtype, result.ctypes.data)
    assert y.float().tolist() == x.float().tolist()


@pytest.mark.parametrize("name", ["float8_e4m3", "float8_e3m4"])
def test_a_type_that_torch_lacks_comes_as_float16(copier, name):
    y = torch.from_dlpack(copier(name, 1).run(x=VALUES)["y"])
    assert y.dtype == torch.float16 and y.tolist() == VALUES


def test_a_view_of_a_result_converts_too(copier):
    y = copier("bf16", 2).run(x=VALUES)["y"]
    assert torch.from_dlpack(y.T[1:]).tolist() == [[2, 2], [4, 1]]
    assert torch.from_dlpack(y.astype(np.float32)).dtype == torch.float32


def test_a_parameter_is_read(copier):
    weight = torch.nn.Parameter(torch.tensor(VALUES).T.contiguous())
    assert copier("f32", 4).run(x=weight.T)["y"].tolist() == VALUES


def test_pairs_of_fp4_fill_an_x4_tensor(copier):
    pairs = torch.arange(12, dtype=torch.uint8).reshape(2, 6)
    y = copier("float4_e2m1fn_x4", 2).run(x=pairs.view(torch.float4_e2m1fn_x2))["y"]
    assert y.tobytes() == bytes(range(12))


def test_safetensors_agrees_on_the_files(tmp_path, copier):
    files = pytest.importorskip("safetensors.torch")
    pairs = torch.arange(12, dtype=torch.uint8).reshape(2, 6).view(torch.float4_e2m1fn_x2)
    scales = torch.tensor(VALUES).to(torch.float8_e8m0fnu)
    for name, width, x in [("float4_e2m1fn_x4", 2, pairs), ("float8_e8m0fnu", 1, scales)]:
        program, given, saved = (str(tmp_path / it) for it in ("copy.neff", "in.safetensors", "out.safetensors"))
        copier(name, width).save(program)
        files.save_file({"x": x}, given)
        assert hadal._hadal.main(["hadal", "run", program, "-i", given, "-o", saved], []) == 0
        y = files.load_file(saved)["y"]
        assert y.dtype == x.dtype and torch.equal(y.view(torch.uint8), x.view(torch.uint8))
