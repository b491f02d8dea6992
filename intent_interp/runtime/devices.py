"""Which device to use, and how much memory it has free."""

import psutil
import torch

from intent_interp.core import InputError

# TransformerLens lists silently wrong results on MPS in every version before this.
FIRST_SOUND_MPS = "2.9"


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() and _is_mps_sound() else "cpu")


def checked_device(device: str | torch.device) -> torch.device:
    try:
        return require_sound(torch.empty(0, device=device).device)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"Device {device!r} is not available here. Leave device= out.") from error


def require_sound(device: torch.device) -> torch.device:
    if device.type == "mps" and not _is_mps_sound():
        raise InputError(
            f"On MPS, torch {torch.__version__} gives wrong results in silence. Upgrade to torch "
            f"{FIRST_SOUND_MPS} or later, or use the CPU."
        )
    return device


def free_memory(device: torch.device) -> int:
    """Bytes. An Apple GPU shares the machine's memory."""
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + idle
    return psutil.virtual_memory().available


def _is_mps_sound() -> bool:
    return torch.__version__ >= FIRST_SOUND_MPS  # It compares as a version, not as text.
