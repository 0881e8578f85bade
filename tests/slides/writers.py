"""Small files in each vendor's layout, written from OpenSlide's descriptions of the formats."""

import io
import re
import struct

import numpy as np
import pydicom
import simplejpeg
import tifffile
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset

from tests.slides.scenes import GLASS, MPP


def cut(pixels, size):
    height, width = pixels.shape[:2]
    padded = np.pad(pixels, ((0, -height % size), (0, -width % size), (0, 0)), mode="edge")
    return [padded[y : y + size, x : x + size].copy() for y in range(0, height, size) for x in range(0, width, size)]


def jpeg(tile):
    return simplejpeg.encode_jpeg(tile, 90, colorsubsampling="420")


def reduced(pixels, factor):
    return np.asarray(Image.fromarray(pixels).reduce(factor))


def per_cm(mpp_x, mpp_y=None):
    return {"resolution": (1e4 / mpp_x, 1e4 / (mpp_y or mpp_x)), "resolutionunit": "centimeter"}


def tiff(path, pixels, *, pyramid=True, file_options=None, **options):
    options = {"tile": (240, 240), "compression": "jpeg", "metadata": None, **options}
    with tifffile.TiffWriter(path, **(file_options or {})) as file:
        file.write(pixels, **options)
        if pyramid:
            file.write(reduced(pixels, 4), subfiletype=1, **options)
    return path


def plain(path, pixels, **options):
    return tiff(path, pixels, **{**per_cm(MPP), **options})


def aperio(path, pixels, fields=f"MPP = {MPP}", sizes=None, **options):
    sizes = sizes or "{1}x{0} [0,0 {1}x{0}]".format(*pixels.shape)
    return tiff(path, pixels, description=f"Aperio Image Library v11.2.1\r\n{sizes} (240x240)|{fields}", **options)


def aperio_rgb(path, pixels):
    """As Aperio's own: RGB in the JPEG, no marker that says so, and the tables kept once."""
    streams = []
    for tile in cut(pixels, 240):
        buffer = io.BytesIO()
        Image.fromarray(tile).save(buffer, "JPEG", quality=90, keep_rgb=True, streamtype=2)
        start = buffer.getvalue().index(b"\xff\xc0")
        body = buffer.getvalue()[start:].replace(b"R\x11\0G\x11\0B\x11", b"\0\x11\0\1\x11\0\2\x11", 1)
        streams.append(b"\xff\xd8" + body.replace(b"\3R\0G\0B\0", b"\3\0\0\1\0\2\0", 1))
    tables = io.BytesIO()
    Image.fromarray(tile).save(tables, "JPEG", quality=90, keep_rgb=True, streamtype=1)
    return encoded(path, streams, pixels.shape, "rgb", jpegtables=tables.getvalue())


def encoded(path, streams, shape, photometric="ycbcr", **options):
    """A one-level Aperio slide of ready-made JPEG tiles, 240 px each."""
    description = f"Aperio Image Library v11.2.1\r\n{shape[1]}x{shape[0]} (240x240)|MPP = {MPP}"
    options |= {"shape": shape, "dtype": np.uint8, "description": description, "photometric": "ycbcr"}
    tiff(path, iter(streams), pyramid=False, **options)
    set_tag(path, "PhotometricInterpretation", {"rgb": 2, "ycbcr": 6}[photometric])
    return path


def set_tag(path, name, value, pages=None):
    with tifffile.TiffFile(path, mode="r+") as file:
        for page in file.pages[:pages]:
            page.tags[name].overwrite(value)


def stored_place(path, x, y, level=0):
    """Return the index, offset and length of the stored tile that holds a pixel of a level."""
    with tifffile.TiffFile(path) as file:
        page = [page for page in file.pages if page.is_tiled][level]
        index = y // page.tilelength * page.chunked[1] + x // page.tilewidth
        return index, page.dataoffsets[index], page.databytecounts[index]


def drop_tile(path, x, y):
    index, _, _ = stored_place(path, x, y)
    with tifffile.TiffFile(path) as file:
        lengths = list(file.pages[0].databytecounts)
    lengths[index] = 0
    set_tag(path, "TileByteCounts", lengths, pages=1)


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def half_damage(path, offset, length):
    """Fill a part of a JPEG stream with the short codes of a flat image, so that it ends early with bytes to spare."""
    overwrite(path, offset + length // 2, (b"\x28\xa2\x8a\x00" * length)[: length // 5])


def ome(path, pixels, *others, compression="jpeg", **options):
    """`others` are further images, each as its pixels and what the XML says of it."""
    options |= {"tile": (240, 240), "compression": compression}
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(pixels, subifds=1, metadata={"axes": "YXS", **physical_size(MPP)}, **options)
        file.write(reduced(pixels, 4), subfiletype=1, **options)
        for image, metadata in others:
            file.write(image, metadata=metadata, **options)
    return path


def physical_size(mpp):
    return {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp}


def trestle(path, pixels):
    description = "OverlapsXY= 0 0 0 0;Objective Power=20"
    return tiff(path, pixels, software="MedScan", description=description, resolution=(MPP, MPP))


def ventana(path, pixels, overlap=16, direction="RIGHT"):
    """Tiles of 256 px that overlap their left neighbours."""
    rows, columns = pixels.shape[0] // 256, (pixels.shape[1] - 256) // (256 - overlap) + 1
    stitched = np.hstack([pixels[:, column * (256 - overlap) :][:, :256] for column in range(columns)])
    joint = '<TileJointInfo Direction="{}" Tile1="1" Tile2="{}" Confidence="100" OverlapX="{}" OverlapY="0"/>'
    joints = joint.format(direction, 2, overlap) + joint.format("UP", 2 * columns, 0)
    area = f'AOIScanned="1" Width="256" Height="256" NumRows="{rows}" NumCols="{columns}" Pos-X="0" Pos-Y="0"'
    scan = f'<iScan Magnification="20" ScanRes="{MPP}" Z-layers="1" UnitNumber="2000123" ScannerModel="DP 200"/>'
    layout = (
        f"<EncodeInfo><SlideStitchInfo><ImageInfo {area}>{joints}</ImageInfo></SlideStitchInfo>"
        '<AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin></EncodeInfo>'
    )
    pages = [(reduced(pixels, 16), "Label Image", scan), (stitched, "level=0 mag=20", layout)]
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for image, description, xml in [*pages, (reduced(stitched, 4), "level=1 mag=5", scan)]:
            tile = (256, 256) if "level" in description else None
            tags = [(700, "B", len(xml), xml.encode(), False)]
            file.write(image, tile=tile, compression="jpeg", description=description, extratags=tags, metadata=None)
    return path


def with_restarts(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=90, subsampling=0, restart_marker_blocks=16)
    return buffer.getvalue()


def ndpi(path, pixels):
    """A TIFF with wider offsets, whose levels are each one JPEG with restart markers."""
    data, link = bytearray(b"II*\0" + bytes(8)), 4
    for factor in (1, 4):
        level = reduced(pixels, factor)
        stream, resolution = with_restarts(level), struct.pack("<II", round(1e7 / MPP / factor), 1000)
        starts = [stream.index(b"\xff\xda") + 14, *(mark.end() for mark in re.finditer(b"\xff[\xd0-\xd7]", stream))]
        longs = {256: level.shape[1], 257: level.shape[0], 273: len(data), 278: level.shape[0], 279: len(stream)}
        tags = {tag: (4, 1, struct.pack("<I", value)) for tag, value in (longs | {65420: 1}).items()}
        tags |= {tag: (3, 1, struct.pack("<HH", value, 0)) for tag, value in {259: 7, 262: 6, 277: 3, 296: 3}.items()}
        tags |= {258: (3, 3, b"\x08\0" * 3), 271: (2, 10, b"Hamamatsu\0"), 282: (5, 1, resolution)}
        tags |= {283: (5, 1, resolution), 65421: (11, 1, struct.pack("<f", 20 / factor)), 65424: (9, 1, bytes(4))}
        tags[65426] = (4, len(starts), np.array(starts, "<u4").tobytes())
        data += stream
        entries = b""
        for tag, (kind, count, value) in sorted(tags.items()):
            entries += struct.pack("<HHI", tag, kind, count) + (
                value if len(value) == 4 else struct.pack("<I", len(data))
            )
            data += value if len(value) > 4 else b""
        data[link : link + 8] = struct.pack("<Q", len(data))
        data += struct.pack("<H", len(tags)) + entries
        link = len(data)
        data += bytes(8 + 4 * len(tags))
    path.write_bytes(data)
    return path


def vms(path, pixels):
    path.with_name("image.jpg").write_bytes(with_restarts(pixels))
    path.with_name("map.jpg").write_bytes(with_restarts(reduced(pixels, 4)))
    path.write_text(
        "[Virtual Microscope Specimen]\nNoLayers=1\nNoJpegColumns=1\nNoJpegRows=1\nImageFile=image.jpg\n"
        f"MapFile=map.jpg\nSourceLens=20\nPhysicalWidth={pixels.shape[1] * 435}\n"
        f"PhysicalHeight={pixels.shape[0] * 435}\n"
    )
    return path


def mirax(path, pixels, margin=2):
    """Images of 256 px, `margin` images from the corner of a larger canvas."""
    folder = path.with_suffix("")
    folder.mkdir()
    path.write_bytes(jpeg(reduced(pixels, 16)))
    across, down = pixels.shape[1] // 256 + 2 * margin, pixels.shape[0] // 256 + 2 * margin + 1
    canvas = np.full((down * 256, across * 256, 3), GLASS, np.uint8)
    canvas[margin * 256 :, margin * 256 :][: pixels.shape[0], : pixels.shape[1]] = pixels
    index = bytearray(b"01.02" + b"generated" + struct.pack("<4I", 22, 22, 0, 0))
    sections = ""
    for level, step in enumerate((1, 2)):
        data, records = b"", b""
        for y in range(margin, margin + pixels.shape[0] // 256, step):
            for x in range(margin, margin + pixels.shape[1] // 256, step):
                stream = jpeg(reduced(canvas[y * 256 : (y + step) * 256, x * 256 : (x + step) * 256], step))
                records += struct.pack("<4I", y * across + x, len(data), len(stream), level)
                data += stream
        (folder / f"Data000{level}.dat").write_bytes(data)
        struct.pack_into("<I", index, 22 + 4 * level, len(index))
        index += struct.pack("<4I", 0, len(index) + 8, len(records) // 16, 0) + records
        sections += (
            f"[LAYER_0_LEVEL_{level}_SECTION]\nIMAGE_CONCAT_FACTOR={level}\n"
            "OVERLAP_X=0\nOVERLAP_Y=0\nIMAGE_FORMAT=JPEG\n"
            f"MICROMETER_PER_PIXEL_X={MPP * step}\nMICROMETER_PER_PIXEL_Y={MPP * step}\n"
            "IMAGE_FILL_COLOR_BGR=16777215\nDIGITIZER_WIDTH=256\nDIGITIZER_HEIGHT=256\n"
        )
    (folder / "Index.dat").write_bytes(index)
    (folder / "Slidedat.ini").write_text(
        f"[GENERAL]\nSLIDE_VERSION=01.03\nSLIDE_ID=generated\nIMAGENUMBER_X={across}\nIMAGENUMBER_Y={down}\n"
        "OBJECTIVE_MAGNIFICATION=20\nCameraImageDivisionsPerSide=1\n[HIERARCHICAL]\nHIER_COUNT=1\nNONHIER_COUNT=0\n"
        "INDEXFILE=Index.dat\nHIER_0_NAME=Slide zoom level\nHIER_0_COUNT=2\n"
        "HIER_0_VAL_0_SECTION=LAYER_0_LEVEL_0_SECTION\n"
        "HIER_0_VAL_1_SECTION=LAYER_0_LEVEL_1_SECTION\n[DATAFILE]\nFILE_COUNT=2\n"
        "FILE_0=Data0000.dat\nFILE_1=Data0001.dat\n" + sections,
        encoding="utf-8-sig",
    )
    return path


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def dicom(
    path, pixels, *, mpp=MPP, factors=(1, 4), compressed=True, sparse_without=None, encode=jpeg, pack=None, **attributes
):
    """A series in `path`'s folder, one file a level. `sparse_without` names the level-0 frames to leave out.

    `pack` may finish each level's dataset, given it and its encoded frames.
    """
    series = pydicom.uid.generate_uid(entropy_srcs=[path.stem])
    for factor in factors:
        level = reduced(pixels, factor)
        frames = dict(enumerate(cut(level, 256)))
        dataset = item(
            SOPClassUID=pydicom.uid.VLWholeSlideMicroscopyImageStorage,
            SOPInstanceUID=f"{series[:50]}.{factor}",
            SeriesInstanceUID=series,
            ImageType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
            if factor == 1
            else ["DERIVED", "PRIMARY", "VOLUME", "RESAMPLED"],
            DimensionOrganizationType="TILED_FULL",
            TotalPixelMatrixColumns=level.shape[1],
            TotalPixelMatrixRows=level.shape[0],
            PhotometricInterpretation="YBR_FULL_422" if compressed else "RGB",
            SharedFunctionalGroupsSequence=[
                item(PixelMeasuresSequence=[item(PixelSpacing=[f"{mpp * factor / 1000:.6f}"] * 2)])
            ],
            OpticalPathSequence=[item(ObjectiveLensPower=20 if mpp > 0.3 else 40)],
        )
        dataset.update({"Rows": 256, "Columns": 256, "SamplesPerPixel": 3, "PlanarConfiguration": 0})
        dataset.update({"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0, **attributes})
        if sparse_without is not None and factor == 1:
            frames = {index: frame for index, frame in reversed(frames.items()) if index not in sparse_without}
            dataset.DimensionOrganizationType = "TILED_SPARSE"
            dataset.PerFrameFunctionalGroupsSequence = [
                _placed(*divmod(index, level.shape[1] // 256)) for index in frames
            ]
        dataset.NumberOfFrames = len(frames)
        dataset.file_meta = FileMetaDataset()
        syntax = pydicom.uid.JPEGBaseline8Bit if compressed else pydicom.uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
        streams = [encode(frame) if compressed else frame.tobytes() for frame in frames.values()]
        dataset.PixelData = pydicom.encaps.encapsulate(streams) if compressed else b"".join(streams)
        if pack:
            pack(dataset, streams)
        dataset.save_as(
            path if factor == factors[0] else path.with_stem(f"{path.stem}-{factor}"), enforce_file_format=True
        )
    return path


def _placed(row, column):
    corner = {
        "RowPositionInTotalImagePixelMatrix": 256 * row + 1,
        "ColumnPositionInTotalImagePixelMatrix": 256 * column + 1,
    }
    return item(PlanePositionSlideSequence=[item(**corner)])
