"""Times XLA's CPU back end on the HLO module that a NEFF was compiled from. It needs jax 0.10."""

import re
import sys
import time
from pathlib import Path
from typing import Any

import numpy

CALL = re.compile(r'(\S+) = (\S+) custom-call\((\S+)\), custom_call_target="(\w+)".*')


def plain(text: str) -> str:
    """Replaces the two of Neuron's custom calls that inference networks have."""
    shapes = dict(re.findall(r"(\S+) = \w+\[([\d,]*)\]", text))

    def replace(call: re.Match[str]) -> str:
        name, shape, operand, target = call.groups()
        if target == "AwsNeuronTransferWithStaticRing":
            return f"{name} = {shape} copy({operand})"
        if target != "ResizeNearest":
            return call[0]
        (n, h, w, c), (_, tall, wide, _) = (map(int, shapes[node].split(",")) for node in (operand, name))
        spread = f"f32[{n},{h},{tall // h},{w},{wide // w},{c}] broadcast({operand}), dimensions={{0,1,3,5}}"
        return f"{name}.spread = {spread}\n  {name} = {shape} reshape({name}.spread)"

    return CALL.sub(replace, text)


def seconds(module: Path) -> float | None:
    """The fastest of several executions, or None if the module has other custom calls."""
    import jax
    from jax._src.lib import _jax, xla_client

    jax.config.update("jax_enable_x64", True)
    text = plain(xla_client.XlaComputation(module.read_bytes()).as_hlo_text(print_large_constants=True))
    if "custom-call(" in text:
        return None
    computation = xla_client.XlaComputation(xla_client.hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto())
    device: Any = jax.devices("cpu")[0]
    executable = device.client.compile_and_load(_jax.mlir.xla_computation_to_mlir_module(computation), [device])
    rng, shapes = numpy.random.default_rng(0), computation.program_shape().parameter_shapes()
    arrays = [numpy.asarray(rng.uniform(0.25, 1, shape.dimensions())).astype(shape.numpy_dtype()) for shape in shapes]

    def once() -> float:
        arguments = jax.block_until_ready([jax.device_put(array) for array in arrays])
        start = time.perf_counter()
        jax.block_until_ready(executable.execute(arguments))
        return time.perf_counter() - start

    return min(once() for _ in range(4))


if __name__ == "__main__":
    print(seconds(Path(sys.argv[1])) or "")
