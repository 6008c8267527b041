"""Views of other libraries' arrays. NumPy's own `from_dlpack` has no bfloat16 or fp8."""

import ctypes
from types import SimpleNamespace
from typing import Any

import ml_dtypes  # noqa: F401  (it names bfloat16 and fp8 to NumPy)
import numpy as np
from numpy.typing import NDArray

from ._errors import InputError

CPU = 1
# By DLPack's type code. Those that end in a brace take their width.
TYPES = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    4: "bfloat{}",
    6: "bool",
    7: "float8_e3m4",
    8: "float8_e4m3",
    10: "float8_e4m3fn",
    12: "float8_e5m2",
}


class Tensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


_contents = ctypes.PYFUNCTYPE(ctypes.POINTER(Tensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def view(name: str, array: Any) -> NDArray[Any]:
    try:
        capsule = array.__dlpack__()
    except (BufferError, RuntimeError) as why:
        raise InputError(f"`{name}` cannot be shared: {why}") from why
    tensor = _contents(capsule, b"dltensor").contents
    if tensor.device[0] != CPU:
        raise InputError(f"`{name}` is on another device; move it to the CPU")
    if tensor.code not in TYPES or tensor.lanes != 1:
        raise InputError(f"`{name}` has DLPack's type {tensor.code}, which the chip lacks")
    dtype, shape = np.dtype(TYPES[tensor.code].format(tensor.bits)), tuple(tensor.shape[: tensor.ndim])
    if 0 in shape:
        return np.empty(shape, dtype)
    interface = {
        "data": (tensor.data + tensor.byte_offset, True),
        "shape": shape,
        "strides": tuple(dtype.itemsize * step for step in tensor.strides[: tensor.ndim]) if tensor.strides else None,
        "typestr": f"=u{dtype.itemsize}",
        "version": 3,
    }
    # The capsule is not marked as used, so it frees the tensor itself once the view is gone.
    return np.asarray(SimpleNamespace(__array_interface__=interface, capsule=capsule)).view(dtype)
