"""The checks that every installation can try. Each returns whether it held, and what it found."""

import shutil
from pathlib import Path

import numpy as np
import tifffile
from scipy.special import expit

from validator import metrics
from validator.demo import MPP, REFERENCE, SCANNERS, generate_tissue
from validator.extraction import reader
from validator.pipeline.inputs import RunSettings
from validator.pipeline.validate import run
from validator.profile import Tiling
from validator.runtime.subprocesses import Children
from validator.signing import verify
from validator.slides import survey
from validator.slides.pixels import Pixels
from validator.slides.writer import write_slide

Found = tuple[bool, str]

# The largest mean error of a tile, in levels of 255. A tile that is one pixel out of place has more than 8.
PIXEL_ERRORS = {"JPEG": 5, "JPEG 2000": 0, "Deflate": 0}
APERIO_JPEG_2000 = 33005


def generated_pixels(seed: int = 0) -> Pixels:
    rng = np.random.default_rng(seed)
    return SCANNERS[REFERENCE].scan(generate_tissue(rng, 0.5), rng)


def slides(folder: Path) -> Found:
    """Tiles of 200 px straddle the stored ones of 256."""
    pixels, tiling, errors = generated_pixels(), Tiling(size_px=200, mpp=MPP), {}
    paths = dict(zip(PIXEL_ERRORS, (folder / "a.svs", folder / "b.svs", folder / "c.tiff"), strict=True))
    write_slide(paths["JPEG"], pixels, MPP)
    tifffile.imwrite(
        paths["JPEG 2000"],
        pixels,
        tile=(256, 256),
        compression=APERIO_JPEG_2000,
        compressionargs={"reversible": True, "codecformat": "J2K"},
        description=f"Aperio Image Library v12.0.0\n|MPP = {MPP}",
        metadata=None,
    )
    resolution = (1e4 / MPP, 1e4 / MPP)
    tifffile.imwrite(
        paths["Deflate"], pixels, tile=(256, 256), compression="zlib", resolution=resolution, resolutionunit=3
    )
    with Children() as children:
        for name, path in paths.items():
            found = children.call(path, survey, path, tiling)
            errors[name] = max(
                np.abs(tile.astype(int) - pixels[y : y + 200, x : x + 200]).mean()
                for tiles, corners in children.stream(path, reader.read_tiles, path, None, found, tiling, 1)
                for tile, (x, y) in zip(tiles, corners, strict=True)
            )
    each = (f"{name} {error:.1f} (limit {PIXEL_ERRORS[name]})" for name, error in errors.items())
    held = all(error <= PIXEL_ERRORS[name] for name, error in errors.items())
    return held, f"The worst tile's mean error, in levels of 255: {', '.join(each)}."


def statistics() -> Found:
    calls, axes = np.arange(60) % 2, np.eye(4)
    fan = np.array([(np.cos(angle), np.sin(angle)) for angle in np.radians([0, 20, 50, 90])])
    ten_changed = np.where(np.arange(60) < 10, 1 - calls, calls)
    worked = {
        "agreement of 50 in 60": (metrics.agreement(calls, ten_changed).value, 50 / 60),
        "exact bound of 60 in 60": (metrics.agreement(calls, calls).bounds()[0], 0.05 ** (1 / 60)),
        "Fleiss' κ": (metrics.fleiss_kappa([calls, ten_changed]).value, 1 - (10 / 60) / 0.5),
        "AUC of 3 ordered pairs in 4": (metrics.auc([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1]).value, 0.75),
        "Brier score": (metrics.brier([0.8, 0.4], [1, 0]).value, (0.2**2 + 0.4**2) / 2),
        "score bias": (metrics.score_bias([0.1, 0.2, 0.3], [0.2, 0.4, 0.3]).value, 0.1),
        "cosine distance at 45°": (metrics.cosine_distance(axes, axes + np.roll(axes, 1, 0)).value, 1 - 0.5**0.5),
        "Mantel correlation of a mirror image": (metrics.mantel(fan, fan[:, ::-1]).value, 1),
    }
    wrong = [name for name, (found, known) in worked.items() if not abs(found - known) < 1e-9]
    return not wrong, f"Wrong: {', '.join(wrong)}." if wrong else f"{len(worked)} worked examples are right to 1e-9."


def verdicts(folder: Path) -> Found:
    """The shifted scanner keeps the order of the cases, and so their AUC."""
    logits = np.linspace(-4, 4, 120)
    moves = {"Reference": 0, "Good": 0.1 * np.sin(np.arange(120) * 2.4), "Shifted": 1.5}
    rows = [f"{n},{name},{score}" for name, move in moves.items() for n, score in enumerate(expit(logits + move))]
    (folder / "data").mkdir()
    (folder / "data" / "scores.csv").write_text("\n".join(["slide_id,scanner,score", *rows]))
    declared = "generated: true\nreference: Reference\nsampling: random\nthreshold: 0.5\nscan_days: 5\n"
    (folder / "data" / "study.yaml").write_text(declared)
    (report,) = run(RunSettings(profile="scores-only", data=folder / "data", out=folder / "out"))
    good, shifted = (report.results.scanners[name].verdict for name in ("Good", "Shifted"))
    found = f"On 120 generated cases, a good scanner: {good}. One that is shifted by 1.5 logits: {shifted}."
    return (good, shifted) == ("pass", "fail"), found


def seal(folder: Path) -> Found:
    """`folder` is the one in which `verdicts` ran."""
    (report,) = folder.glob("out/reports/*")
    altered = shutil.copytree(report, folder / "altered") / "results.json"
    altered.write_text(altered.read_text("utf-8").replace('"fail"', '"pass"'), "utf-8")
    intact, forged = ("verifies" if verify(one).ok else "is refused" for one in (report, altered.parent))
    found = f"A sealed report {intact}, and a copy with its verdict altered {forged}."
    return (intact, forged) == ("verifies", "is refused"), found
