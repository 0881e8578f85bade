"""Whether the features will fit on the disk."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from validator.errors import Problem
from validator.preflight.checked import Checked
from validator.slides import Survey

BYTES_PER_VALUE = 4
COORDS_BYTES = 16
FILE_OVERHEAD_BYTES = 100_000
REPORT_BYTES = 50_000_000


def cache_bytes(checked: Checked, widths: Iterable[int]) -> int:
    """Return about how much the features of encoders of these widths will take."""
    tiles = [survey.n_tiles for survey in checked.surveys.values() if isinstance(survey, Survey)]
    return sum(
        sum(tiles) * (BYTES_PER_VALUE * width + COORDS_BYTES) + len(tiles) * FILE_OVERHEAD_BYTES for width in widths
    )


def _free_bytes(out: Path) -> int:
    return shutil.disk_usage(next(filter(os.path.exists, (out, *out.absolute().parents)))).free


def disk_note(checked: Checked, widths: Iterable[int], out: Path) -> str:
    needed = cache_bytes(checked, widths) + REPORT_BYTES
    return f"Disk: about {_size_text(needed)} needed in {out}, {_size_text(_free_bytes(out))} free."


def _size_text(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def disk_problems(checked: Checked, widths: Iterable[int], out: Path) -> list[Problem]:
    """Refuse a run that cannot fit. One that fits only if the cache already holds its features gets a warning."""
    needed = cache_bytes(checked, widths) + REPORT_BYTES
    free = _free_bytes(out)
    if needed <= free:
        return []
    cause = f"The run needs about {_size_text(needed)}, and {_size_text(free)} are free."
    fix = "Free some space, or choose another --out."
    cached = sum(file.stat().st_size for file in (out / "cache").rglob("*.h5"))
    if max(needed - cached, REPORT_BYTES) <= free:
        cause += f" It fits if the {_size_text(cached)} in the cache are this study's."
        return [Problem(str(out), None, cause, fix, "warning")]
    return [Problem(str(out), None, cause, fix, "error")]
