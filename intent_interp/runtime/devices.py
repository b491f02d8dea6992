"""Which device to use, and how much memory it has free."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from intent_interp.core import InputError

# TransformerLens lists silently wrong results on MPS in every version before this.
FIRST_SOUND_MPS = "2.9"

OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For each version of control groups: the file with the limit, and the count of what is not cache.
_ACCOUNTS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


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
    return min([psutil.virtual_memory().available, *_room_in_control_groups()])


def _room_in_control_groups() -> Iterator[int]:
    """On Linux, a container or a cluster's job may be allowed far less than the machine has."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller in _ACCOUNTS:
            limit, used = _ACCOUNTS[controller]
            for group in (Path(path), *Path(path).parents):
                folder = GROUPS / controller / str(group).lstrip("/")
                with suppress(OSError, ValueError):  # It is out of sight, or its limit is "max".
                    counts = (folder / "memory.stat").read_text().split()
                    yield int((folder / limit).read_text()) - int(counts[counts.index(used) + 1])


def _is_mps_sound() -> bool:
    return torch.__version__ >= FIRST_SOUND_MPS  # It compares as a version, not as text.
