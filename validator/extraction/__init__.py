"""Slides to features. torch is imported only once something is to be embedded."""

from validator.extraction.devices import choose_device, first_device
from validator.extraction.export import export_features
from validator.extraction.jobs import Extracted, Extraction, SlideJob
from validator.extraction.run import extract, tile_embedder
from validator.extraction.surveying import survey_slides

__all__ = [
    "Extracted",
    "Extraction",
    "SlideJob",
    "choose_device",
    "export_features",
    "extract",
    "first_device",
    "survey_slides",
    "tile_embedder",
]
