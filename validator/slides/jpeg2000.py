"""What a JPEG 2000 tile shows undecoded. Its decoder takes nearly any bytes for pixels, so its rules are checked."""

import re
import struct
from typing import NamedTuple

START, END = b"\xff\x4f\xff\x51", b"\xff\xd9"
CODING_STYLE, TILE_PART, DATA = 0xFF52, 0xFF90, 0xFF93
# The coder never writes 0xFF before a byte above 0x8F. Only the marks that frame a packet are such pairs.
PACKET_MARKS = re.compile(rb"\xff\x91\x00\x04..|\xff\x92", re.DOTALL)
FORBIDDEN = re.compile(rb"\xff[\x90-\xff]")
RAW_BITS = 0x41  # The bypass and high-throughput modes, in which a long run of zeros may be data.
LONGEST_ZEROS = 128


class Colours(NamedTuple):
    transformed: bool
    """The stream has its own colour transform, so a decoder gives RGB. Without one it gives what was stored."""
    subsampled: bool


def colours(stream: bytes) -> Colours | None:
    """Return how a stream of three components holds them; None for any other, or if its header is damaged."""
    try:
        position = stream.index(START) + 2
        count, *steps = struct.unpack_from(">38xHx2sx2sx2s", stream, position)
        while (segment := struct.unpack_from(">HH", stream, position))[0] != CODING_STYLE:
            position += 2 + segment[1]
        return Colours(bool(stream[position + 8]), len(set(steps)) > 1) if count == 3 else None
    except (ValueError, IndexError, struct.error):
        return None


def is_intact(stream: bytes) -> bool:
    """Say whether the stream is whole, with no zeroed stretch and no foreign bytes. Another tile's bytes may pass."""
    try:
        position, most_zeros = stream.index(START) + 2, len(stream)
        part_end = None
        while part_end or stream[position : position + 2] != END:
            marker, length = struct.unpack_from(">HH", stream, position)
            if marker >> 8 != 0xFF:
                return False
            if marker == CODING_STYLE:
                most_zeros = _most_zeros(stream, position)
            elif marker == TILE_PART:
                (size,) = struct.unpack_from(">I", stream, position + 6)
                part_end = position + size if size else stream.rindex(END)
            if marker != DATA:
                position += 2 + length
                continue
            if not part_end or part_end <= position:
                return False
            data = PACKET_MARKS.sub(b"\1", stream[position + 2 : part_end])
            if FORBIDDEN.search(data) or bytes(most_zeros + 1) in data:
                return False
            position, part_end = part_end, None
    except (ValueError, struct.error):
        return False
    return True


def _most_zeros(stream: bytes, coding_style: int) -> int:
    """An empty packet may be one zero, and there is a packet for each layer, resolution, colour and precinct."""
    style, layers, levels, modes = struct.unpack_from(">4xBxHxB2xB", stream, coding_style)
    if modes & RAW_BITS:
        return len(stream)
    width, height = struct.unpack_from(">8xII", stream, stream.index(START))
    # A byte for each resolution, coarsest first, holds the powers of two of its precincts' height and width.
    powers = stream[coding_style + 14 :][: levels + 1] if style & 1 else b"\xff" * (levels + 1)
    precincts = sum(
        ((width >> (halvings + power % 16)) + 1) * ((height >> (halvings + power // 16)) + 1)
        for halvings, power in enumerate(reversed(powers))
    )
    return min(LONGEST_ZEROS + 3 * layers * precincts, len(stream))
