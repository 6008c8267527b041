import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np


@nki.jit
def softmax(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    for row in range(0, x.shape[0], 128):
        tile = nl.load(x[row : row + 128])
        total = nl.ndarray((128, 1), nl.float32)
        nisa.activation_reduce(tile, nl.exp, tile, nl.add, total, bias=nl.negative(nl.max(tile, axis=1)))
        nl.store(out[row : row + 128], nl.divide(tile, total))
    return out


x = np.random.default_rng(0).normal(size=(512, 2048)).astype(np.float32)
print("largest error:", abs(softmax(x) - np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)).max())
