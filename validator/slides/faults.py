"""Why a slide is refused. Each cause is a fixed sentence, since it is printed in a report that outsiders read."""

from enum import Enum
from pathlib import Path

from validator.errors import ScanError

COPY_AGAIN = "Copy the file from the scanner again, or scan the slide again."
EXPORT_RGB = "Export the scan from the scanner's software as 8-bit RGB, or scan the slide again in brightfield."
STATE_MPP = "State the true µm per pixel: mpp under the scanner in study.yaml, or in the mpp column of manifest.csv."
VIPS_SAVE = "OUT.tiff[tile,pyramid,bigtiff,compression=deflate]"


class Fault(Enum):
    """A cause and its fix. A cause's braces take numbers that the product worked out, never text from the file."""

    UNREADABLE = "The file cannot be read: {}.", "Check the path and its permissions."
    EMPTY = "The file is empty.", COPY_AGAIN
    TRUNCATED = "The file is truncated: it ends before its last tile or directory.", COPY_AGAIN
    BROKEN = "The file's structure is damaged, so it cannot be opened.", COPY_AGAIN
    UNKNOWN_FORMAT = (
        "The file is not a slide in a format that can be read.",
        "Export it from the scanner's software as DICOM, SVS or tiled TIFF.",
    )
    FOREIGN_FORMAT = "The file is in the {} format, which cannot be read.", "{}"
    UNSUPPORTED = (
        "The file is a kind of {} slide that cannot be read: {}.",
        "Export it from the scanner's software as 8-bit RGB, in JPEG-compressed DICOM, SVS or tiled TIFF.",
    )
    UNEXPLAINED = (
        "The {} file cannot be opened, and nothing in it shows why.",
        "Open it in the scanner's own viewer. If it shows there, export it as DICOM, SVS or tiled TIFF; "
        "if not, copy the file again.",
    )
    COMPRESSION = (
        "The file's compression ({}) is not supported.",
        "Set the scanner's compression to JPEG. Scans already made can be exported from its software with JPEG or "
        "lossless compression, as DICOM, SVS or tiled TIFF.",
    )
    FOCAL_PLANES = (
        "The file is a stack of focal planes (a Z-stack), which is not supported.",
        "Set the scanner to one focal plane. Of scans already made, export the sharpest plane from its software.",
    )
    OPTICAL_PATHS = (
        "The file holds several optical paths, and nothing says which is the brightfield scan.",
        "Export the brightfield image alone from the scanner's software.",
    )
    SEVERAL_IMAGES = (
        "The file holds several images ({} scenes or scanned regions), and only the first would be read.",
        "Export the scan as one image that covers all the tissue. If only one of the images is the scan, convert that "
        "one alone: bioformats2raw --series N IN raw, then raw2ometiff --rgb raw OUT.ome.tiff.",
    )
    UNTILED = (
        "The TIFF is stored in strips or in one piece, not in small tiles as a slide is.",
        f"Convert it without loss: vips copy IN.tiff '{VIPS_SAVE}'",
    )

    NO_RESOLUTION = "The file states no resolution (pixel size, in µm per pixel).", STATE_MPP
    PLACEHOLDER = (
        "The file's resolution, {:.4g} µm per pixel, is a placeholder and not a measured pixel size.",
        STATE_MPP,
    )
    CONTRADICTION = "The file states two conflicting resolutions: {:.4g} and {:.4g} µm per pixel.", STATE_MPP
    STALE = (
        "The file describes an image of {} × {} px but holds {} × {} px, so its resolution may predate a resize.",
        STATE_MPP,
    )
    IMPOSSIBLE_OVERRIDE = (
        "The stated resolution, {:.4g} µm per pixel, is not one that a slide scanner has.",
        "Give it in µm per pixel: about 0.25 for a 40x scan and 0.5 for 20x.",
    )
    TOO_COARSE = (
        "The resolution, {:.4g} µm per pixel, is too coarse for tiles at {:.4g}: the limit is {:.4g}.",
        "Use the full-resolution scan (for DICOM, every file of the series), or scan again at a higher magnification. "
        "If the file's value is wrong, state the true mpp in study.yaml or manifest.csv.",
    )

    BIT_DEPTH = "The image has {} bits per sample, and only 8-bit colour is read correctly.", EXPORT_RGB
    GREYSCALE = "The image is greyscale, or has one page per channel, and is not in RGB colour.", EXPORT_RGB
    COLOUR_SPACE = "The image's colour space is neither RGB nor YCbCr.", EXPORT_RGB
    MISLABELLED = (
        "The colour space tag says {} but the tiles are stored as {}, so the colours would be wrong.",
        "Use the scanner's original file, or export it again; the program that converted it wrote the wrong tag.",
    )
    TRANSPARENT = "The image is transparent, wholly or by its alpha channel, so its colours are lost.", EXPORT_RGB
    DARK = "The background is dark, as in a fluorescence scan; this is not a brightfield image.", EXPORT_RGB
    DIM = (
        "The image is nowhere much brighter than a quarter of white, so it is not a usable brightfield scan.",
        EXPORT_RGB,
    )
    BAD_PROFILE = (
        "The embedded ICC colour profile is damaged, or is not one for RGB.",
        "Export the scan again, or set tiling.colour to raw in the profile.",
    )

    DAMAGED_TILE = "A stored tile under the tissue is corrupt: its image data are damaged.", COPY_AGAIN
    DAMAGED = "The file holds a corrupt tile: its image data are damaged.", COPY_AGAIN
    MISSING_TILE = "A stored tile under the tissue is missing from the file.", COPY_AGAIN

    TOO_SMALL = "The image, {} × {} px, is smaller than one tile.", "Use the whole scan, not a preview or a crop."
    TOO_LARGE = (
        "The image would measure {:.0f} × {:.0f} mm, larger than any glass slide, so its size or resolution is wrong.",
        STATE_MPP,
    )
    BLANK = (
        "No tissue was found: the scan is blank, or no tile holds enough tissue.",
        "Look at the scan. If the glass has tissue, scan it again; otherwise list it under exclusions in study.yaml.",
    )
    TOO_MANY_TILES = (
        "The slide is larger than the limit of {:,} tiles.",
        "Check the slide's resolution and the profile's tiling.",
    )

    def error(self, path: Path, *values: object) -> ScanError:
        """Return the error to raise. The values fill the cause's braces, then the fix's."""
        cause, fix = self.value
        return ScanError(path, cause.format(*values), fix.format(*values[cause.count("{") :]))
