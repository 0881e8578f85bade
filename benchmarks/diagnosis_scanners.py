"""Scanners simulated from real tissue: each lays the slide down in a known way, and has at most one known fault."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from validator.profile import Profile, Tiling
from validator.registration.register import Registered, register
from validator.registration.transform import Orientation, Transform
from validator.runtime.files import sha256_file
from validator.runtime.machine import Machine
from validator.slides import Survey, open_slide, survey, write_slide
from validator.study import Scan

GLASS = (243, 243, 243)
PLISM_MPP = 0.22
FAULTS = ("colour", "sharpness", "compression", "scale", "missed_tissue")


@dataclass(frozen=True)
class Section:
    pixels: np.ndarray
    mpp: float

    @property
    def size_um(self) -> np.ndarray:
        return np.array(self.pixels.shape[1::-1]) * self.mpp


def slide_sections(path: Path, side_px: int = 700) -> list[Section]:
    """Return the squares of a small slide that are at least half tissue. No two share any."""
    with open_slide(path) as slide:
        described = slide.description
        corners = [
            (x, y)
            for y in range(described.height_px % side_px, described.height_px, side_px)
            for x in range(described.width_px % side_px, described.width_px, side_px)
        ]
        squares = [slide.read(x, y, side_px, side_px) for x, y in corners]
    return [Section(pixels, described.mpp[0]) for pixels in squares if np.mean(pixels[..., 1] < 210) > 0.5]


def plism_sections(folder: Path) -> list[Section]:
    """Return one scanner's fields, four to a section."""
    fields = [np.asarray(Image.open(path).convert("RGB")) for path in sorted(folder.glob("*.webp"))]
    fours = zip(*[iter(fields)] * 4, strict=False)
    return [Section(np.vstack([np.hstack(four[:2]), np.hstack(four[2:])]), PLISM_MPP) for four in fours]


@dataclass(frozen=True)
class Scanner:
    orientation: Orientation = Orientation()  # noqa: RUF009 - it is immutable
    degrees: float = 0
    scale: float = 1  # the size of the tissue at the stated resolution, over its true size
    pixel_size: float = 1  # over the section's
    gamma: tuple[float, ...] = (1, 1, 1)
    white: tuple[float, ...] = (1, 1, 1)
    blur_um: float = 0
    quality: int = 90
    missed: float = 0  # the share of the section's height that is left as glass
    icc_profile: bytes | None = None

    def scan(self, section: Section, path: Path, rng: np.random.Generator) -> Transform:
        """Write a slide, with sensor noise and a random offset; return where it puts each point of the section."""
        mpp, angle = section.mpp * self.pixel_size, np.radians(self.degrees)
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear = self.scale * rotation @ self.orientation.matrix
        size_um = np.abs(linear) @ section.size_um + 120
        centre = size_um / 2 + rng.uniform(-25, 25, 2)
        placed = Transform(np.column_stack([linear, centre - linear @ section.size_um / 2]))
        source = Transform.scaling(1 / section.mpp, -0.5) @ placed.inverse @ Transform.scaling(mpp, mpp / 2)
        tissue = section.pixels.copy()
        tissue[: round(self.missed * len(tissue))] = GLASS
        size = (size_um / mpp).astype(int).tolist()
        flags = cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP
        pixels = cv2.warpAffine(tissue, source.matrix, size, flags=flags, borderValue=GLASS)
        write_slide(path, self._sensed(pixels, mpp, rng), mpp, self.quality, icc_profile=self.icc_profile)
        return placed

    def _sensed(self, pixels: np.ndarray, mpp: float, rng: np.random.Generator) -> np.ndarray:
        if self.blur_um:
            pixels = cv2.GaussianBlur(pixels, (0, 0), self.blur_um / mpp)
        levels = GLASS * (np.arange(256)[:, None] / GLASS) ** self.gamma * self.white
        pixels = cv2.LUT(pixels, np.clip(np.rint(levels), 0, 255).astype(np.uint8)[None])
        noise = rng.integers(-2, 3, (*pixels.shape[:2], 1), dtype=np.int16)
        return np.clip(pixels + noise, 0, 255).astype(np.uint8)


def faulty_scanner(fault: str, rng: np.random.Generator) -> Scanner:
    """Return a scanner with one fault, of a random strength from mild to plain."""
    sign = rng.choice([-1, 1])
    faults = {
        "colour": {"gamma": np.exp(sign * rng.permutation([0.3, 0.05, -0.15]) * rng.uniform(0.5, 1.3)).tolist()}
        | {"white": rng.uniform(0.96, 1.02, 3).tolist()},
        "sharpness": {"blur_um": rng.uniform(0.35, 1.2)},
        "compression": {"quality": int(rng.integers(15, 51))},
        "scale": {"scale": 1 + sign * rng.uniform(0.03, 0.08)},
        "missed_tissue": {"missed": rng.uniform(0.3, 0.5)},
    }
    return Scanner(degrees=rng.uniform(-0.3, 0.3), **faults[fault])


def turned_scanner(rng: np.random.Generator) -> Scanner:
    """Return a scanner that lays the slide any way round, with other pixels, colour, focus and compression."""
    return replace(
        faulty_scanner("colour", rng),
        orientation=Orientation(bool(rng.integers(2)), int(rng.integers(4))),
        degrees=rng.uniform(-3, 3),
        scale=rng.uniform(0.95, 1.05),
        pixel_size=rng.uniform(0.9, 1.15),
        blur_um=rng.uniform(0.1, 1),
        quality=int(rng.integers(50, 91)),
    )


@cache
def surveyed(path: Path) -> tuple[Survey, str]:
    """Return a file's survey and digest, as they were when first asked for."""
    return survey(path, Tiling()), sha256_file(path)


def scan_file(path: Path) -> tuple[Scan, Survey]:
    return Scan(path.stem, path.parent.name, path), survey(path, Tiling())


def register_files(
    files: dict[str, list[Path | None]], profile: Profile, cache: Path, workers: int | None = None
) -> Registered:
    """`files` has, for each scanner, one entry per case."""
    scans = [Scan(str(case), name, path) for name, own in files.items() for case, path in enumerate(own) if path]
    surveys, digests = ({scan: surveyed(scan.path)[part] for scan in scans} for part in (0, 1))
    cases = [str(case) for case in range(max(map(len, files.values())))]
    return register(surveys, digests, list(files), cases, profile, Machine(cache, "cpu", workers))


def scan_study(
    folder: Path, sections: Sequence[Section], scanners: dict[str, Scanner], rng: np.random.Generator
) -> dict[str, list[Path]]:
    """Write a data folder, and return each scanner's files."""
    paths = {name: [folder / "slides" / name / f"case-{i}.svs" for i in range(len(sections))] for name in scanners}
    for name, scanner in scanners.items():
        for section, path in zip(sections, paths[name], strict=True):
            scanner.scan(section, path, rng)
    return paths
