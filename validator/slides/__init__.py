"""Files to pixels. A slide is read right, or refused with a ScanError that names the cause."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from validator.slides.digests import checked_digests
    from validator.slides.formats import slide_files
    from validator.slides.metadata import Description, Metadata
    from validator.slides.reader import Slide, describe, open_slide
    from validator.slides.surveys import Survey, survey
    from validator.slides.swaps import suspected_swaps
    from validator.slides.tiles import TileBatch, tile_batches
    from validator.slides.writer import write_slide

READER_VERSION = 2
"""Changes whenever the same file and settings would give other tiles."""

__all__ = [
    "READER_VERSION",
    "Description",
    "Metadata",
    "Slide",
    "Survey",
    "TileBatch",
    "checked_digests",
    "describe",
    "open_slide",
    "slide_files",
    "survey",
    "suspected_swaps",
    "tile_batches",
    "write_slide",
]

# Imported on first use: listing a study's folder needs `formats` alone, and neither OpenSlide nor OpenCV.
_HOMES = {
    "digests": ("checked_digests",),
    "formats": ("slide_files",),
    "metadata": ("Description", "Metadata"),
    "reader": ("Slide", "describe", "open_slide"),
    "surveys": ("Survey", "survey"),
    "swaps": ("suspected_swaps",),
    "tiles": ("TileBatch", "tile_batches"),
    "writer": ("write_slide",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
