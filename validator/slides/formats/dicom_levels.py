"""What a DICOM level's headers show that OpenSlide would misread: lost parts, stacked frames, a wrong resolution."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from validator.errors import ScanError
from validator.slides.faults import Fault
from validator.slides.formats.base import AGREEMENT, Properties, number
from validator.slides.formats.dicom_frames import frame_groups

if TYPE_CHECKING:
    from pydicom import Dataset

Instance = tuple[Path, "Dataset", int]
"""A file, its header, and where the attributes of its frames begin."""

COPY_ALL = "Copy every file of the series into the same folder."
LEVEL_LOST = (
    "The full-resolution file of the DICOM series is missing or damaged; what is left is too coarse a copy.",
    COPY_ALL,
)
PART_LOST = "A file of the DICOM series is missing: a level is split into parts, and not all are there.", COPY_ALL
ONE_PART = (
    "Each DICOM level is marked as a concatenation of files but is only one file, which the reader does not take.",
    "Convert the slide again with no limit on the size of a file. For OrthancWSIDicomizer, add --max-size 0.",
)
FIRST_IMAGE = "The file holds several optical paths or focal planes, and the first was read."

LONGEST_GLASS_MM = 80
OVERVIEW_MPP = 4.0
NEXT_LEVEL = 1.9
"""A level is at least about twice as coarse as the one beneath it."""


def _places(header: "Dataset") -> int:
    sizes = [header.get(name) or 1 for name in ("TotalPixelMatrixColumns", "Columns", "TotalPixelMatrixRows", "Rows")]
    return math.ceil(sizes[0] / sizes[1]) * math.ceil(sizes[2] / sizes[3])


def _frames(parts: Sequence[Instance]) -> int:
    return sum(int(header.get("NumberOfFrames") or 1) for _, header, _ in parts)


def check_parts(path: Path, volumes: Sequence[Instance]) -> None:
    """Refuse a level that was split into several files, unless all of them are there."""
    splits = {header.get("ConcatenationUID") for _, header, _ in volumes} - {None, ""}
    levels = [[one for one in volumes if one[1].get("ConcatenationUID") == split] for split in splits]
    for parts in levels:
        header = parts[0][1]
        numbers = {part.get("InConcatenationNumber") or 1 for _, part, _ in parts}
        total = header.get("InConcatenationTotalNumber")
        # The total is optional. Without it, only the count of frames shows that the last part is gone.
        short = header.get("DimensionOrganizationType") != "TILED_SPARSE" and _frames(parts) < _places(header)
        if len(numbers) < (total or max(numbers)) or (short and not total):
            raise ScanError(path, *PART_LOST)
    if any(len(parts) == 1 for parts in levels):
        raise ScanError(path, *ONE_PART)


def check_one_image(path: Path, parts: Sequence[Instance]) -> tuple[str, ...]:
    """Refuse a level with several frames at one place, of which OpenSlide takes the last. Return notes."""
    header = parts[0][1]
    if header.get("DimensionOrganizationType") == "TILED_FULL":
        return (FIRST_IMAGE,) if _frames(parts) >= 2 * _places(header) else ()
    groups = [frame_groups(file, end) for file, _, end in parts]
    corners = [corner for group in groups for corner in group.corners]
    if len({path for group in groups for path in group.optical_paths}) > 1:
        raise Fault.OPTICAL_PATHS.error(path)
    if len(set(corners)) == len(corners):
        return ()
    # Heights alone say nothing: one plane follows the tissue's surface.
    if len({height for group in groups for height in group.heights}) > 1:
        raise Fault.FOCAL_PLANES.error(path)
    raise Fault.UNSUPPORTED.error(path, "DICOM", "it has several frames for one place")


def check_spacing(path: Path, properties: Properties) -> None:
    """Refuse a Pixel Spacing that the size of the imaged area contradicts."""
    mpp = [number(properties.get(f"openslide.mpp-{axis}")) or 0 for axis in "xy"]
    sides = [1000 * (number(properties.get(f"dicom.ImagedVolume{side}")) or 0) for side in ("Width", "Height")]
    pixels = [int(properties[f"openslide.level[0].{side}"]) for side in ("width", "height")]
    tile = [int(properties[f"openslide.level[0].tile-{side}"]) for side in ("width", "height")]
    if not all(mpp) or not all(0 < side <= 1000 * LONGEST_GLASS_MM for side in sides):
        return

    def fits(axis: int, side: float) -> bool:
        padding = tile[axis] if pixels[axis] % tile[axis] == 0 else 1
        return (1 - AGREEMENT) * (pixels[axis] - padding) <= side / mpp[axis] <= (1 + AGREEMENT) * pixels[axis]

    # Writers differ on whether the width is the image's or the glass's, which matters only if pixels are not square.
    turned = math.isclose(*mpp, rel_tol=AGREEMENT) and fits(0, sides[1]) and fits(1, sides[0])
    for axis, side in enumerate(sides):
        if not turned and not fits(axis, side):
            raise Fault.CONTRADICTION.error(path, mpp[axis], side / pixels[axis])


def check_finest(path: Path, properties: Properties, stated: float | None) -> None:
    """Refuse a reduced level that stands alone, which a stated resolution would pass off as the scan."""
    own = number(properties.get("openslide.mpp-x"))
    if not own or properties.get("dicom.ImageType[3]") != "RESAMPLED":
        return
    measured = own * int(properties["openslide.level[0].width"]) <= 1000 * LONGEST_GLASS_MM
    if measured and (own > OVERVIEW_MPP or (stated and own > NEXT_LEVEL * stated)):
        raise ScanError(path, *LEVEL_LOST)
