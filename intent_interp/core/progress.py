"""The one progress bar: silent for quick work, and gone once the work is done."""

from tqdm.auto import tqdm

QUIET_SECONDS = 2


def progress_bar(total: int, description: str, unit: str) -> tqdm:
    return tqdm(
        total=total, desc=description, unit=unit, delay=QUIET_SECONDS, leave=False, smoothing=0
    )
