"""Feature files: this product's own, and those of TRIDENT, CLAM and STAMP."""

from validator.features.bags import MAX_TILES, Bag, inspect_bag, read_coords, read_features, sample_features
from validator.features.own_format import BagWriter, Header, Origin, writing_bag
from validator.features.tile_sizes import TileSize

__all__ = [
    "MAX_TILES",
    "Bag",
    "BagWriter",
    "Header",
    "Origin",
    "TileSize",
    "inspect_bag",
    "read_coords",
    "read_features",
    "sample_features",
    "writing_bag",
]
