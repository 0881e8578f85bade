"""A generated slide of full size in each format's layout, written quickly by repeating a few encoded tiles."""

import io
import re
import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pydicom
import tifffile
from PIL import Image

from benchmarks.generated_slides import TISSUE_KINDS, islands, tile_pool
from validator.slides.writer import TILE_PX, encode_tile, write_levels

MPP, QUALITY, FACTORS = 0.25, 90, (1, 16, 64)
RUN = 8  # Tiles side by side that are all tissue or all glass, as one strip of an NDPI spans them.
OPEN_ITEM, ITEM_END, SEQUENCE_END = b"\xfe\xff\0\xe0\xff\xff\xff\xff", b"\xfe\xff\x0d\xe0\0\0\0\0", b"\xfe\xff\xdd\xe0"


class Scene:
    """Islands of tissue on 30% of the glass. `layout` holds the pool's index for each stored tile."""

    def __init__(self, width: int, seed: int) -> None:
        rng, side = np.random.default_rng(seed), width // TILE_PX
        self.pool = tile_pool(rng)
        self.layout = islands(rng, side, 0.3)[: side * 4 // 5, ::RUN].repeat(RUN, axis=1)
        self.height, self.width = (count * TILE_PX for count in self.layout.shape)

    def reduced(self, factor: int) -> np.ndarray:
        small = np.stack([cv2.resize(one, (TILE_PX // factor,) * 2, interpolation=cv2.INTER_AREA) for one in self.pool])
        return small[self.layout].swapaxes(1, 2).reshape(self.height // factor, -1, 3)

    def tiles(self, factor: int, encode: Callable[[np.ndarray], bytes] | None = None) -> list[bytes]:
        encode = encode or partial(encode_tile, quality=QUALITY)
        if factor == 1:
            encoded = [encode(tile) for tile in self.pool]
            return [encoded[kind] for kind in self.layout.flat]
        image = self.reduced(factor)
        image = np.pad(image, [(0, -size % TILE_PX) for size in image.shape[:2]] + [(0, 0)], mode="edge")
        corners = [(y, x) for y in range(0, len(image), TILE_PX) for x in range(0, image.shape[1], TILE_PX)]
        return [encode(image[y : y + TILE_PX, x : x + TILE_PX].copy()) for y, x in corners]


def svs(folder: Path, scene: Scene) -> Path:
    levels = [(scene.width // factor, scene.height // factor, scene.tiles(factor)) for factor in FACTORS]
    write_levels(folder / "a.svs", levels, MPP, QUALITY)
    return folder / "a.svs"


def scattered_biopsy(folder: Path, width: int) -> list[Path]:
    """Two scans, a little apart, of six fragments of 1.5 mm² that lie all over the glass."""
    scene, rng, side = Scene(width, 0), np.random.default_rng(0), round(1220 / MPP / TILE_PX)
    layout, paths = np.full_like(scene.layout, TISSUE_KINDS), []
    for down, across in ((0.05, 0.05), (0.1, 0.85), (0.45, 0.3), (0.5, 0.6), (0.85, 0.1), (0.8, 0.9)):
        top, left = (np.array([down, across]) * layout.shape).astype(int)
        fragment = layout[top : top + side, left : left + side]
        fragment[:] = rng.integers(TISSUE_KINDS, size=fragment.shape)
    for shift in (0, 3):
        scene.layout = np.roll(layout, shift, axis=(0, 1))
        (folder / str(shift)).mkdir()
        paths.append(svs(folder / str(shift), scene))
    return paths


def svs_jpeg_2000(folder: Path, scene: Scene) -> Path:
    encode = partial(imagecodecs.jpeg2k_encode, level=40, codecformat="j2k")
    description = f"Aperio Image Library v12.0.0\n{scene.width}x{scene.height}|MPP = {MPP}"
    options = {"tile": (TILE_PX, TILE_PX), "compression": 33005, "photometric": "rgb", "description": description}
    with tifffile.TiffWriter(folder / "a.svs") as file:
        for factor in FACTORS:
            shape = scene.height // factor, scene.width // factor, 3
            file.write(iter(scene.tiles(factor, encode)), shape=shape, dtype=np.uint8, metadata=None, **options)
    return folder / "a.svs"


def _strips(pixels: np.ndarray, width: int) -> tuple[bytes, list[bytes]]:
    """Return a JPEG image's header and its strips of 8 rows, without the markers between them."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=QUALITY - 10, subsampling=0, restart_marker_blocks=width // 8)
    start = buffer.getvalue().index(b"\xff\xda") + 14
    return buffer.getvalue()[:start], re.split(b"\xff[\xd0-\xd7]", buffer.getvalue()[start:-2])


def _ndpi_level(scene: Scene, factor: int) -> tuple[bytes, list[bytes]]:
    if factor > 1:
        return _strips(scene.reduced(factor), scene.width // factor // 4)
    headers, pool = zip(*(_strips(np.tile(tile, (1, RUN, 1)), RUN * TILE_PX) for tile in scene.pool), strict=True)
    # JPEG has 16 bits for a size, so a larger one is left at 0.
    size = struct.pack(">HH", *(side if side <= 65500 else 0 for side in (scene.height, scene.width)))
    header = headers[0].replace(b"\x08" + struct.pack(">HH", TILE_PX, RUN * TILE_PX), b"\x08" + size)
    return header, [pool[kind][y] for row in scene.layout[:, ::RUN] for y in range(TILE_PX // 8) for kind in row]


def ndpi(folder: Path, scene: Scene) -> Path:
    with (folder / "a.ndpi").open("wb") as file:
        file.write(b"II*\0" + bytes(8))
        link = 4
        for factor in FACTORS:
            header, strips = _ndpi_level(scene, factor)
            offset, height = file.tell(), scene.height // factor
            markers = [*(bytes((0xFF, 0xD0 + index % 8)) for index in range(len(strips) - 1)), b"\xff\xd9"]
            file.write(header)
            file.writelines(map(bytes.__add__, strips, markers))
            starts = np.cumsum([len(header), *(len(strip) + 2 for strip in strips[:-1])]).astype("<u4")
            longs = {256: scene.width // factor, 257: height, 273: offset, 278: height, 279: file.tell() - offset}
            tags = {tag: (4, 1, struct.pack("<I", value)) for tag, value in (longs | {65420: 1}).items()}
            tags |= {tag: (3, 1, struct.pack("<I", value)) for tag, value in {259: 7, 262: 6, 277: 3, 296: 3}.items()}
            tags |= dict.fromkeys((282, 283), (5, 1, struct.pack("<II", round(1e7 / MPP / factor), 1000)))
            tags |= {258: (3, 3, b"\x08\0" * 3), 271: (2, 10, b"Hamamatsu\0"), 65424: (9, 1, bytes(4))}
            tags |= {65421: (11, 1, struct.pack("<f", 40 / factor)), 65426: (4, len(starts), starts.tobytes())}
            entries = b""
            for tag, (kind, count, value) in sorted(tags.items()):
                entries += struct.pack("<HHI", tag, kind, count)
                entries += value if len(value) == 4 else struct.pack("<I", file.tell())
                file.write(value if len(value) > 4 else b"")
            directory = file.tell()
            file.seek(link)
            file.write(struct.pack("<Q", directory))
            file.seek(directory)
            file.write(struct.pack("<H", len(tags)) + entries + bytes(8 + 4 * len(tags)))
            link = directory + 2 + len(entries)
    return folder / "a.ndpi"


def mirax(folder: Path, scene: Scene) -> Path:
    (data := folder / "a").mkdir()
    (folder / "a.mrxs").write_bytes(encode_tile(scene.pool[TISSUE_KINDS], QUALITY))
    down, across = scene.layout.shape
    index = bytearray(b"01.02generated" + struct.pack("<2I", 22, 22) + bytes(4 * len(FACTORS)))
    hierarchy = files = sections = ""
    for level, (factor, halvings) in enumerate(zip(FACTORS, np.diff(np.log2([1, *FACTORS])), strict=True)):
        tiles = scene.tiles(factor)
        with (data / f"Data{level:04}.dat").open("wb") as file:
            file.writelines(tiles)
        numbers = np.arange(down * across).reshape(down, across)[::factor, ::factor].ravel()
        lengths = np.array([len(tile) for tile in tiles])
        records = np.stack([numbers, np.cumsum(lengths) - lengths, lengths, np.full_like(lengths, level)], axis=1)
        struct.pack_into("<I", index, 22 + 4 * level, len(index))
        index += struct.pack("<4I", 0, len(index) + 8, len(tiles), 0) + records.astype("<u4").tobytes()
        hierarchy += f"HIER_0_VAL_{level}_SECTION=LAYER_0_LEVEL_{level}_SECTION\n"
        files += f"FILE_{level}=Data{level:04}.dat\n"
        sections += (
            f"[LAYER_0_LEVEL_{level}_SECTION]\nIMAGE_CONCAT_FACTOR={halvings:.0f}\nOVERLAP_X=0\nOVERLAP_Y=0\n"
            f"IMAGE_FORMAT=JPEG\nMICROMETER_PER_PIXEL_X={MPP * factor}\nMICROMETER_PER_PIXEL_Y={MPP * factor}\n"
            f"IMAGE_FILL_COLOR_BGR=16777215\nDIGITIZER_WIDTH={TILE_PX}\nDIGITIZER_HEIGHT={TILE_PX}\n"
        )
    (data / "Index.dat").write_bytes(index)
    (data / "Slidedat.ini").write_text(
        f"[GENERAL]\nSLIDE_VERSION=01.03\nSLIDE_ID=generated\nIMAGENUMBER_X={across}\nIMAGENUMBER_Y={down}\n"
        "OBJECTIVE_MAGNIFICATION=40\nCameraImageDivisionsPerSide=1\n[HIERARCHICAL]\nHIER_COUNT=1\nNONHIER_COUNT=0\n"
        f"INDEXFILE=Index.dat\nHIER_0_NAME=Slide zoom level\nHIER_0_COUNT={len(FACTORS)}\n{hierarchy}"
        f"[DATAFILE]\nFILE_COUNT={len(FACTORS)}\n{files}{sections}"
    )
    return folder / "a.mrxs"


def _positions(rows: int, columns: int) -> Iterator[bytes]:
    """Yield the sequence that places each frame, with no stated lengths, which is the slowest kind to pass over."""
    yield b"\0\x52\x30\x92SQ\0\0\xff\xff\xff\xff"
    for row, column in np.ndindex(rows, columns):
        place = b"".join(struct.pack("<HH2sH8s", 0x40, tag, b"DS", 8, b"0.000000") for tag in (0x72A, 0x73A, 0x74A))
        for tag, index in ((0x21E, column), (0x21F, row)):
            place += struct.pack("<HH2sHi", 0x48, tag, b"SL", 4, index * TILE_PX + 1)
        inner = b"\x48\0\x1a\x02SQ\0\0\xff\xff\xff\xff" + OPEN_ITEM + place + ITEM_END + SEQUENCE_END + bytes(4)
        yield OPEN_ITEM + inner + ITEM_END
    yield SEQUENCE_END + bytes(4)


def dicom(folder: Path, scene: Scene, *, sparse: bool = False, table: bool = True) -> Path:
    for factor in FACTORS:
        frames, placed = scene.tiles(factor), sparse and factor == 1
        header, groups, measures = pydicom.Dataset(), pydicom.Dataset(), pydicom.Dataset()
        measures.PixelSpacing = [f"{MPP * factor / 1000:.6f}"] * 2
        groups.PixelMeasuresSequence = [measures]
        header.update(
            {"SOPClassUID": pydicom.uid.VLWholeSlideMicroscopyImageStorage, "SOPInstanceUID": f"2.25.1.{factor}"}
            | {"SeriesInstanceUID": "2.25.1", "ImageType": ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]}
            | {"DimensionOrganizationType": "TILED_SPARSE" if placed else "TILED_FULL", "NumberOfFrames": len(frames)}
            | {"TotalPixelMatrixColumns": scene.width // factor, "TotalPixelMatrixRows": scene.height // factor}
            | {"Rows": TILE_PX, "Columns": TILE_PX, "SamplesPerPixel": 3, "PlanarConfiguration": 0}
            | {"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0}
            | {"PhotometricInterpretation": "YBR_FULL_422", "SharedFunctionalGroupsSequence": [groups]}
        )
        header.file_meta = pydicom.dataset.FileMetaDataset()
        header.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
        item = pydicom.encaps.itemize_fragment
        lengths = np.array([8 + len(frame) + len(frame) % 2 for frame in frames])
        offsets = (np.cumsum(lengths) - lengths).astype("<u4").tobytes() if table else b""
        with (folder / f"a-{factor}.dcm").open("wb") as file:
            header.save_as(file, enforce_file_format=True)
            file.writelines(_positions(*scene.layout.shape) if placed else ())
            file.write(b"\xe0\x7f\x10\0OB\0\0\xff\xff\xff\xff" + item(offsets))
            file.writelines(item(frame + bytes(len(frame) % 2)) for frame in frames)
            file.write(SEQUENCE_END + bytes(4))
    return folder / "a-1.dcm"


WRITERS: dict[str, Callable[[Path, Scene], Path]] = {
    "svs": svs,
    "ndpi": ndpi,
    "mirax": mirax,
    "dicom": dicom,
    "dicom-no-table": partial(dicom, table=False),
    "dicom-sparse": partial(dicom, sparse=True),
    "dicom-sparse-no-table": partial(dicom, sparse=True, table=False),
    "svs-jpeg-2000": svs_jpeg_2000,
}
