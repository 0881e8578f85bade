"""The formats that need no code of their own: those left to OpenSlide, and those that must be converted first."""

from dataclasses import dataclass
from pathlib import Path

from validator.slides.faults import VIPS_SAVE, Fault
from validator.slides.formats.base import Format, Properties, Size
from validator.slides.formats.tiff import Tiff
from validator.slides.stored import Storage


class _Zeiss(Format):
    def inspect(self, path: Path, properties: Properties, size: Size) -> Storage:
        """OpenSlide keeps the upper 8 of 16 bits, however few of them the camera filled."""
        wide = any(name.endswith(".PixelType") and value == "Bgr48" for name, value in properties.items())
        counts = {value for name, value in properties.items() if name.endswith(".ComponentBitCount")}
        for bits in sorted(int(count) for count in counts if count.isdigit()):
            if wide and bits < 16:
                raise Fault.BIT_DEPTH.error(path, bits)
        return Storage()


LEFT_TO_OPENSLIDE = (
    Tiff("ARGOS", "argos", (".avs",)),
    Tiff("Huron TIFF", "huron"),
    Tiff(
        "Leica SCN",
        "leica",
        (".scn",),
        maker="Leica",
        device={"model": ("leica.device-model",), "software": ("leica.device-version",)},
        dates=(("leica.creation-date", r"\d{4}-\d\d-\d\d", "%Y-%m-%d"),),
        bends_rules=True,
    ),
    Format("Sakura", "sakura", (".svslide",)),
    Tiff("Trestle", "trestle"),
    Tiff(
        "Ventana",
        "ventana",
        (".bif",),
        maker="Ventana",
        device={
            "model": ("ventana.ScannerModel",),
            "serial": ("ventana.UnitNumber",),
            "software": ("ventana.BuildVersion",),
        },
        bends_rules=True,
    ),
    _Zeiss("Zeiss CZI", "zeiss", (".czi",), maker="Zeiss"),
)
UNKNOWN = Tiff("Other", suffixes=(".tmap", ".ibl", ".zvi", ".qptiff", ".ndpis", ".rts"))
"""Stands for a vendor that a later OpenSlide adds, and enrols the slides of which only the suffix is known."""


@dataclass(frozen=True, kw_only=True)
class _Foreign(Format):
    """Its files are enrolled too: the case then counts as excluded, and the reader says how to convert the file."""

    advice: str
    pictures: tuple[str, ...] = ()
    """Suffixes that count only where a manifest names the file, since previews have them too."""

    def recognises(self, path: Path, start: bytes, vendor: str | None) -> bool:
        return bool(start) and path.suffix.lower() in self.suffixes + self.pictures

    def explain(self, path: Path) -> None:
        raise Fault.FOREIGN_FORMAT.error(path, self.name, self.advice)


_EXPORT = "Export it as DICOM, SVS or tiled TIFF with {}."
_BIO_FORMATS = (
    "Convert it with Bio-Formats, where N is the number of the scan among the file's images: "
    "bioformats2raw --series N IN raw, then raw2ometiff --rgb raw OUT.ome.tiff."
)
_PLAIN = f"Convert it: vips copy IN '{VIPS_SAVE}', and state its resolution."
_PHILIPS = (
    "Export it as TIFF or DICOM from the Philips software, or convert it: isyntax2raw write_tiles --fill_color 255 IN "
    "raw, then raw2ometiff --rgb raw OUT.ome.tiff."
)
FOREIGN = (
    _Foreign("Philips iSyntax", suffixes=(".isyntax", ".i2syntax"), advice=_PHILIPS),
    _Foreign("Olympus VSI", suffixes=(".vsi",), advice=_BIO_FORMATS),
    _Foreign("Nikon ND2", suffixes=(".nd2",), advice=_BIO_FORMATS),
    _Foreign("Leica LIF", suffixes=(".lif",), advice=_BIO_FORMATS),
    _Foreign("KFBIO", suffixes=(".kfb",), advice=_EXPORT.format("KFBIO's converter")),
    _Foreign("Sqray SDPC", suffixes=(".sdpc",), advice=_EXPORT.format("the scanner's software")),
    _Foreign("Motic", suffixes=(".mds", ".mdsx"), advice=_EXPORT.format("the scanner's software")),
    _Foreign("plain JPEG 2000", suffixes=(".jp2",), advice=_PLAIN),
    _Foreign("plain JPEG", pictures=(".jpg", ".jpeg"), advice=_PLAIN),
    _Foreign("plain PNG", pictures=(".png",), advice=_PLAIN),
)
