"""Slides to features. torch is imported only once something is to be embedded."""

from validator.extraction.outcomes import Extracted, Extraction, Features
from validator.extraction.run import extract, tile_embedder
from validator.extraction.survey import survey_slides
from validator.runtime.devices import choose_device, first_device

__all__ = [
    "Extracted",
    "Extraction",
    "Features",
    "choose_device",
    "extract",
    "first_device",
    "survey_slides",
    "tile_embedder",
]
