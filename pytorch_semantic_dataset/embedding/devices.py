"""Choose the device that a model runs on, and ask what it can do."""

import platform

import torch

from ..errors import OptionError, first_line


def choose_device(name: str | None) -> torch.device:
    """Return the named device or, without a name, a GPU if there is one.

    Raises:
        OptionError: The name is not a device's, or this machine lacks the device.
    """
    gpu_counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if not name:
        name = next((kind for kind, count in gpu_counts.items() if count), "cpu")
    try:
        device = torch.device(name)
        if device.type not in gpu_counts:
            # Other kinds have no count, so using the device is the check.
            torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OptionError(
            f"device cannot be {name!r} ({first_line(error)}). Try cpu or cuda."
        ) from error
    if device.type in gpu_counts and (device.index or 0) >= gpu_counts[device.type]:
        raise OptionError(f"This machine has no device {name!r}. Leave it out to use the best one.")
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Whether this is a GPU that computes in bfloat16. A T4 or a V100 only emulates it, slowly.

    Asking about a GPU starts CUDA, which a process that is forked afterwards cannot use.
    """
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))


def cpu_has_bfloat16() -> bool:
    """Whether this CPU multiplies in bfloat16, with AVX-512 BF16, AMX or Arm's BF16.

    torch uses those through oneDNN, which its builds for macOS lack.
    """
    if not (torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        return False
    # On x86, oneDNN also counts the CPUs on which it emulates. AMX never comes without AVX-512 BF16.
    return platform.machine() == "aarch64" or torch.cpu._is_avx512_bf16_supported()
