"""One pass over all of a slide's bytes, which hashes them and finds the damage that reading the tissue would not."""

import hashlib
from pathlib import Path
from typing import BinaryIO

from validator.slides.faults import Fault
from validator.slides.formats import slide_files
from validator.slides.reader import open_slide
from validator.slides.stored import StoredTiles

CHUNK_BYTES = 1 << 20


def checked_digests(path: Path, mpp: float | None = None) -> list[str]:
    """Return the SHA-256 of each of the slide's files, having made the checks of `Source.check_whole`."""
    with open_slide(path, mpp, fast=False) as slide:
        loose = {tiles.path: tiles for tiles in slide.source.loose}
        digests = []
        for file in slide_files(path):
            with file.open("rb", buffering=CHUNK_BYTES) as opened:
                digests.append(_digest(path, opened, loose.pop(file, None)))
        if not all(all(tiles.soundness()) for tiles in loose.values()):
            raise Fault.DAMAGED.error(path)
        slide.source.format.verify(path)
    return digests


def _digest(path: Path, file: BinaryIO, tiles: StoredTiles | None) -> str:
    digest = hashlib.sha256()
    places = zip(tiles.offsets.ravel().tolist(), tiles.lengths.ravel().tolist(), strict=True) if tiles else ()
    position = 0
    for offset, length in sorted({place for place in places if place[1]}):
        while position < offset and (gap := file.read(min(offset - position, CHUNK_BYTES))):
            digest.update(gap)
            position += len(gap)
        file.seek(offset)  # Goes back only where two tiles share bytes.
        data = file.read(length)
        if tiles and not tiles.passes(tiles.with_tables(data)):
            raise Fault.DAMAGED.error(path)
        digest.update(data[position - offset :])
        position = file.seek(max(position, offset + length))
    while rest := file.read(CHUNK_BYTES):
        digest.update(rest)
    return digest.hexdigest()
