"""Tiles to vectors: which encoders exist, where their weights are, and how each is fed. torch is imported on load."""

from validator.encoders.catalogue import built_in_entries, find_entry
from validator.encoders.encoder import Encoder, EncoderChoice, find_encoder
from validator.encoders.entry import Entry
from validator.encoders.weights import download_weights, local_weights

__all__ = [
    "Encoder",
    "EncoderChoice",
    "Entry",
    "built_in_entries",
    "download_weights",
    "find_encoder",
    "find_entry",
    "local_weights",
]
