"""How well scans are aligned, and how often the right cause comes first, on scanners simulated from real tissue.

python -m benchmarks.diagnosis --slide CMU-1-Small-Region.svs --plism FOLDER [alignment] [causes]

FOLDER holds a folder of fields for each PLISM scanner.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path

import numpy as np

from benchmarks.diagnosis_scanners import (
    FAULTS,
    Scanner,
    Section,
    faulty_scanner,
    plism_sections,
    register_files,
    scan_file,
    scan_study,
    slide_sections,
    turned_scanner,
)
from validator.diagnosis.embed import Embedder
from validator.diagnosis.experiments import Experiments
from validator.diagnosis.pairs import TilePairs
from validator.encoders import EncoderChoice, find_encoder
from validator.profile import load_profile
from validator.profile.model import Registration
from validator.registration.align import NotAligned
from validator.registration.tiles import locate_spots, open_scan
from validator.registration.transform import Transform
from validator.slides import Survey
from validator.study import Scan

ENCODER = "timm:resnet18.a1_in1k"
TILES = 8


def alignment_errors(first: tuple[Scan, Survey], second: tuple[Scan, Survey], truth: Transform) -> np.ndarray | None:
    """Return how far each tile is cut from its true place, in µm; None if the pair is refused."""
    with open_scan(*first) as ours, open_scan(*second) as theirs:
        try:
            _, centres = locate_spots(ours, theirs, ours.centres)
        except NotAligned:
            return None
        half = np.array(theirs.survey.tile_px) / 2
        cut = (np.round(centres / theirs.mpp - half) + half) * theirs.mpp
        return np.linalg.norm(cut - truth(ours.centres), axis=1)


def alignment(name: str, sections: Sequence[Section], repeats: int, folder: Path, rng: np.random.Generator) -> None:
    firsts, seconds, errors = [], [], []
    for index, section in enumerate(sections):
        placed = Scanner().scan(section, folder / f"{index}.svs", rng)
        firsts.append(scan_file(folder / f"{index}.svs"))
        for repeat in range(repeats):
            moved = turned_scanner(rng).scan(section, folder / f"{index}-{repeat}.svs", rng)
            second = scan_file(folder / f"{index}-{repeat}.svs")
            errors.append(alignment_errors(firsts[-1], second, moved @ placed.inverse))
        seconds.append(second)
    found = [each for each in errors if each is not None]
    median, p95, worst = np.percentile(np.concatenate(found), (50, 95, 100))
    unrelated = [alignment_errors(firsts[i], seconds[j], placed) for i, j in permutations(range(len(sections)), 2)]
    accepted = sum(each is not None for each in unrelated)
    print(
        f"{name}: {len(found)} of {len(errors)} aligned; error median {median:.2f}, 95th percentile {p95:.2f}, "
        f"largest {worst:.2f} µm; {accepted} of {len(unrelated)} unrelated pairs accepted"
    )


def shares_by_cause(
    sections: Sequence[Section],
    scanners: dict[str, Scanner],
    encoder: EncoderChoice,
    tiles: int,
    folder: Path,
    rng: np.random.Generator,
) -> dict[str, dict[str, float]]:
    """Return, for each scanner against a faultless one, the share of the distance that each experiment removes."""
    profile = load_profile("embedding-only").profile
    profile = profile.model_copy(update={"registration": Registration.model_construct(max_tiles=tiles)})
    registered = register_files(
        scan_study(folder, sections, {"reference": Scanner()} | scanners, rng), profile, cache=folder
    )
    embedder = Embedder(encoder, profile.tiling, "cpu", registered.cutter.store)
    shares = {}
    for scanner in scanners:
        pairs = TilePairs(registered.cases, ("reference", scanner), embedder)
        outcomes = Experiments(pairs, pairs.case_indices, tiles).causes() if pairs.cases else {}
        shares[scanner] = {cause: outcome.share.value for cause, outcome in outcomes.items() if outcome.share}
    return shares


def causes(name: str, sections: Sequence[Section], repeats: int, folder: Path, rng: np.random.Generator) -> None:
    faults = {f"{fault}-{repeat}": fault for fault in FAULTS for repeat in range(repeats)}
    scanners = {scanner: faulty_scanner(fault, rng) for scanner, fault in faults.items()}
    right: Counter[str] = Counter()
    for scanner, shares in shares_by_cause(sections, scanners, find_encoder(ENCODER), TILES, folder, rng).items():
        right[faults[scanner]] += max(shares, key=shares.__getitem__, default=None) == faults[scanner]
        print(f"  {scanner:16}", ", ".join(f"{cause} {share:.0%}" for cause, share in shares.items()))
    print(f"{name}: right cause first in {right.total()} of {len(faults)}:", dict(right))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slide", type=Path, required=True)
    parser.add_argument("--plism", type=Path, required=True)
    parser.add_argument("--repeats", type=int, default=2, help="simulated scanners for each section or fault")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("parts", nargs="*", default=["alignment", "causes"])
    arguments = parser.parse_args()
    tissue = {"CMU-1": slide_sections(arguments.slide), "PLISM": plism_sections(arguments.plism / "AT2")}
    for part, run, most in (("alignment", alignment, None), ("causes", causes, 2)):
        for name, sections in tissue.items() if part in arguments.parts else ():
            with tempfile.TemporaryDirectory() as folder:
                run(name, sections[:most], arguments.repeats, Path(folder), np.random.default_rng(arguments.seed))


if __name__ == "__main__":
    main()
