"""Where the compressed frames of a DICOM file lie, found without reading the file through."""

import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from validator.slides.faults import Fault

Places = NDArray[np.int64]
"""(n, 2): each fragment's offset and length."""

PIXEL_DATA, EXTENDED_OFFSETS = b"\xe0\x7f\x10\x00", b"\xe0\x7f\x01\x00"
ITEM, SEQUENCE_END = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
FRAME_POSITION = b"\x48\x00\x1a\x02SQ\0\0"
ELEMENT_BYTES, ITEM_BYTES, WINDOW_BYTES = 12, 8, 4096
UNDEFINED_LENGTH = 0xFFFFFFFF
SAMPLED_FRAMES = 32
# Parsing each frame's attributes would take minutes, so their encoded form is searched.
CORNER = re.compile(rb"(?s)\x48\x00\x1e\x02SL\x04\x00(.{4}\x48\x00\x1f\x02SL\x04\x00.{4})")
HEIGHT = re.compile(rb"(?s)\x40\x00\x4a\x07DS.\x00([-+ .0-9Ee]*)")
OPTICAL_PATH = re.compile(rb"(?s)\x48\x00\x06\x01SH(.)\x00(?=(.{0,16}))")


class FrameGroups(NamedTuple):
    """What the frames say of themselves, as it is encoded."""

    corners: list[bytes]
    heights: set[bytes]
    optical_paths: set[bytes]


def frame_groups(path: Path, start: int) -> FrameGroups:
    with path.open("rb") as file:
        end, _, _ = _pixel_data(file.fileno(), start, path.stat().st_size)
        file.seek(start)
        data = file.read(end - start)
    paths = {name[: ord(length)] for length, name in set(OPTICAL_PATH.findall(data))}
    return FrameGroups(CORNER.findall(data), set(HEIGHT.findall(data)), paths)


def find_frames(path: Path, start: int, *, walk: bool = False) -> Places:
    """Return the fragments, having checked that the file holds all; none if the pixels are not compressed.

    `start` is where the per-frame attributes or else the pixels begin. The file's table of offsets is trusted if a
    sample bears it out. `walk` visits every fragment's header all the same, and refuses a table that is wrong.
    """
    with path.open("rb", buffering=0) as opened:
        file, size = opened.fileno(), path.stat().st_size
        try:
            position, length, extended = _pixel_data(file, start, size)
            if length != UNDEFINED_LENGTH:
                if position + length > size:
                    raise Fault.TRUNCATED.error(path)
                return np.empty((0, 2), np.int64)
            _, length = _item(file, position)
            first = position + ITEM_BYTES + length
            if first > size:
                raise Fault.TRUNCATED.error(path)
            basic = os.pread(file, length - length % 4, position + ITEM_BYTES)
            table = first + np.frombuffer(extended or basic, "<u8" if extended else "<u4").astype(np.int64)
            listed = _listed(path, file, table) if len(table) and table[0] == first and table.max() < size else None
            if listed is not None and not walk:
                return listed
            walked = np.array([*_walk(path, file, first)], np.int64).reshape(-1, 2)
        except struct.error:
            raise Fault.TRUNCATED.error(path) from None
    if listed is not None and not np.isin(listed[:, 0], walked[:, 0]).all():
        raise Fault.DAMAGED.error(path)
    return walked


def has_table(path: Path, start: int) -> bool:
    """Say whether a file in which `find_frames` found compressed frames lists their offsets."""
    with path.open("rb", buffering=0) as file:
        position, _, extended = _pixel_data(file.fileno(), start, path.stat().st_size)
        return bool(extended or _item(file.fileno(), position)[1])


def _pixel_data(file: int, position: int, size: int) -> tuple[int, int, bytes]:
    """Return the offset and length of the pixels' value, and the extended table of offsets that may precede it."""
    extended = b""
    while True:
        tag, kind, short, length = struct.unpack("<4s2sHI", os.pread(file, ELEMENT_BYTES, position))
        if kind not in {b"OB", b"OD", b"OF", b"OL", b"OV", b"OW", b"SQ", b"UC", b"UN", b"UR", b"UT"}:
            position += 8 + short
            continue
        position += ELEMENT_BYTES
        if tag == PIXEL_DATA:
            return position, length, extended
        if tag == EXTENDED_OFFSETS and position + length <= size:
            extended = os.pread(file, length - length % 8, position)
        position = _past_sequences(file, position, size) if length == UNDEFINED_LENGTH else position + length


def _past_sequences(file: int, low: int, size: int) -> int:
    """Return where group 7FE0 begins. Frames' positions can fill 30 MB before it, so their end is found by halving."""
    high = size
    while high - low > WINDOW_BYTES:
        middle = (low + high) // 2
        low, high = (middle, high) if FRAME_POSITION in os.pread(file, WINDOW_BYTES, middle) else (low, middle)
    for position in range(low, size, WINDOW_BYTES):
        window = os.pread(file, WINDOW_BYTES + 8, position)
        signs = (EXTENDED_OFFSETS + b"OV\0\0", PIXEL_DATA + b"OB\0\0", PIXEL_DATA + b"OW\0\0")
        if found := [window.index(sign) for sign in signs if sign in window]:
            return position + min(found)
    return size


def _item(file: int, position: int) -> tuple[bytes, int]:
    tag, length = struct.unpack("<4sI", os.pread(file, ITEM_BYTES, position))
    return tag, length


def _listed(path: Path, file: int, table: NDArray[np.int64]) -> Places | None:
    """Return the frames by the table if each is one fragment. The longest would be the first to be split."""
    lengths = np.diff(table) - ITEM_BYTES
    if len(lengths) == 0 or lengths.min() < 0:
        return None
    sampled = [int(lengths.argmax()), *range(0, len(lengths), len(lengths) // SAMPLED_FRAMES + 1)]
    if any(_item(file, int(table[index])) != (ITEM, lengths[index]) for index in sampled):
        return None
    last = [length for _, length in _walk(path, file, int(table[-1]))]
    return np.stack([table + ITEM_BYTES, np.append(lengths, last)], axis=1) if len(last) == 1 else None


def _walk(path: Path, file: int, position: int) -> Iterator[tuple[int, int]]:
    while (item := _item(file, position))[0] != SEQUENCE_END:
        if item[0] != ITEM or item[1] == UNDEFINED_LENGTH:
            raise Fault.DAMAGED.error(path)
        yield position + ITEM_BYTES, item[1]
        position += ITEM_BYTES + item[1]
