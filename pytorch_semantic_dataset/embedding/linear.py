"""Matrix products on a CPU, with the weights laid out once in the order that its kernels read."""

import torch
from torch import Tensor

# Any size near that of a batch gives the same layout.
_TYPICAL_ROWS = 512


class PackedLinear:
    """A linear layer without a bias, for inference on a CPU. It cannot be pickled.

    It uses oneDNN through the operators that `torch.compile` emits. That spares each call a copy of
    the weights, and in float32 it is half again as quick as MKL on AMD's CPUs. Where oneDNN has no
    kernel, this is torch's plain product.
    """

    def __init__(self, linear: torch.nn.Linear) -> None:
        self._weight = linear.weight.detach()
        if _has_onednn_kernel(self._weight.dtype):
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, _TYPICAL_ROWS)

    def __call__(self, inputs: Tensor) -> Tensor:
        if not self._weight.is_mkldnn:
            return torch.nn.functional.linear(inputs, self._weight)
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(
            inputs, self._weight, None, "none", [], ""
        )
        return outputs


def _has_onednn_kernel(dtype: torch.dtype) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    if not (is_x86 and torch.backends.mkldnn.is_available()):
        return False
    return dtype == torch.float32 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
