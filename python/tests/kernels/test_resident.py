import copy
import pickle

import numpy as np
import pytest
from harness import bf16, draw, same, stored, whole

import hadal
import hadal.nki as nki
import hadal.nki.language as nl


@nki.jit
def product(x, weight):
    return stored(nl.matmul(nl.load(x), nl.load(weight)))


@nki.jit
def append(cache, row, at):
    nl.store(cache[nl.ds(nl.load(at), 1)], nl.load(row))
    return cache, cache[:2]


def test_it_is_a_copy_in_c_order_whatever_it_is_made_from():
    x, weight = whole(4, 8, dtype=bf16), whole(16, 8, dtype=bf16)
    expected = x.astype(float) @ weight.astype(float).T
    resident = hadal.Resident(weight.T)
    weight[...] = 0
    resident.numpy()[...] = 0
    assert (resident.shape, resident.dtype) == ((8, 16), bf16)
    for each in (resident, copy.deepcopy(resident), pickle.loads(pickle.dumps(resident))):
        same(product(x, each), expected)
    same(hadal.Resident(np.arange(3, dtype=">f4")).numpy(), [0, 1, 2])
    with pytest.raises(hadal.InputError, match="holds numbers"):
        hadal.Resident("text")


def test_each_call_borrows_the_same_memory(monkeypatch):
    lent = []

    def lend(*arguments, lend=hadal._arrays.lend):
        with lend(*arguments) as (arrays, [positions]):
            lent.append(arrays[positions["weight"]][0])
        return lend(*arguments)

    monkeypatch.setattr(nki._launch, "lend", lend)
    weight = hadal.Resident(draw(8, 16))
    for _ in range(2):
        product(draw(4, 8), weight)
    assert np.shares_memory(lent[0], lent[-1]) and not any(it.flags.writeable for it in lent)


def test_a_program_takes_one_too():
    x, weight = whole(4, 8), whole(8, 16)
    (result,) = nki.build(product, x, weight).run(x=x, weight=hadal.Resident(2 * weight)).values()
    same(result, 2 * x @ weight)


def test_what_a_kernel_writes_stays_unless_the_call_fails():
    cache, rows = hadal.Resident(np.zeros((3, 8), bf16)), whole(3, 1, 8, dtype=bf16)
    for at in range(3):
        whole_cache, part = append(cache, rows[at], np.int32([[at]]))
        assert whole_cache is cache
        part[...] = 9
    with pytest.raises(nki.KernelError, match="out of bounds"):
        append(cache, rows[0], np.int32([[3]]))
    same(cache.numpy(), rows[:, 0])


def test_one_that_is_written_cannot_be_given_twice():
    row = hadal.Resident(draw(1, 8))
    with pytest.raises(hadal.InputError, match="writes `cache`, which overlaps `row`"):
        nki.jit(lambda cache, row: nl.store(cache, nl.load(row)))(row, row)


def test_a_pytorch_module_calls_a_kernel():
    torch = pytest.importorskip("torch")

    class Linear(torch.nn.Module):
        def __init__(self, original):
            super().__init__()
            self.weight = hadal.Resident(original.weight.T)

        def forward(self, x):
            return product(x, self.weight)

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 4, bias=False))
    x = torch.randn(5, 8)
    expected = model(x)
    model[2] = Linear(model[2])
    torch.testing.assert_close(model(x), expected)
    torch.testing.assert_close(copy.deepcopy(model)(x), expected)
