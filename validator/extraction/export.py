"""Handing features out of the cache."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from validator.extraction.cache import writing_to
from validator.files import written_whole

if TYPE_CHECKING:
    from validator.features import Bag


def export_features(bag: Bag, destination: Path) -> None:
    """Copy a cached file. It is not a link, so that editing or deleting either leaves the other as it was."""
    with writing_to(destination.parent), written_whole(destination) as scratch:
        shutil.copyfile(bag.path, scratch)
