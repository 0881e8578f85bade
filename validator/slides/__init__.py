"""Files to pixels. A slide is read right, or refused with a ScanError that names the cause."""

from validator.slides.formats import slide_files
from validator.slides.metadata import Description, Metadata
from validator.slides.reader import Slide, describe, open_slide
from validator.slides.surveys import Survey, survey
from validator.slides.swaps import suspected_swaps
from validator.slides.tiles import TileBatch, tile_batches
from validator.slides.writer import write_slide

READER_VERSION = 1
"""Changes whenever the same file and settings would give other tiles."""

__all__ = [
    "READER_VERSION",
    "Description",
    "Metadata",
    "Slide",
    "Survey",
    "TileBatch",
    "describe",
    "open_slide",
    "slide_files",
    "survey",
    "suspected_swaps",
    "tile_batches",
    "write_slide",
]
