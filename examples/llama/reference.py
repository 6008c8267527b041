"""The same model in PyTorch, in fp32, with the MX formats' rounding if asked. `perplexity.py` compares with it."""

from collections.abc import Callable

import torch
import transformers
from checkpoint import Array

# The bits of the fraction, the least normal exponent, and the largest value.
E4M3 = (3, -6, 448.0)
E2M1 = (1, 0, 6.0)


def rounded(x: torch.Tensor, element: tuple[int, int, float], top: int) -> torch.Tensor:
    """Rounds each 32 values of the last axis to a small type, scaled so that their largest has the exponent `top`."""
    fraction, least, largest = element
    blocks = torch.nn.functional.pad(x, (0, -x.shape[-1] % 32)).unflatten(-1, (-1, 32))
    scale = 2.0 ** (torch.frexp(blocks.abs().amax(-1, keepdim=True)).exponent - 1 - top)
    scaled = blocks / scale
    step = 2.0 ** ((torch.frexp(scaled).exponent - 1).clamp(min=least) - fraction)
    result: torch.Tensor = ((scaled / step).round() * step).clamp(-largest, largest) * scale
    return result.flatten(-2)[..., : x.shape[-1]]


def load(name: str, format: str) -> Callable[[list[int]], Array]:
    """A function from tokens to the logits that follow each."""
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).requires_grad_(False)
    for module in model.model.layers.modules():
        if isinstance(module, torch.nn.Linear) and format != "bf16":
            weight = module.weight.bfloat16().float()
            module.weight.copy_(rounded(weight, E4M3, 8) if format == "mxfp8" else rounded(weight, E2M1, 2))
            # The chip quantises from bf16, and leaves the top exponent unused.
            module.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0].bfloat16().float(), E4M3, 7))
    return lambda tokens: model(torch.tensor([tokens])).logits[0].numpy()
