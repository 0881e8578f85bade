"""Small studies for the review page: results with true statistics, beside a data folder with real slide ids."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np
import torch

from tests.report.build import build_results
from tests.study.folders import load, profile, slides
from validator import Results
from validator.demo import MPP, generate_tissue
from validator.extraction import Features
from validator.features import inspect_bag
from validator.heads.model import HeadOutput
from validator.heads.score import Ensemble, Member
from validator.registration.register import Cutter
from validator.results.changes import changed_calls
from validator.results.diagnosis import Alignment, Diagnosis, Unaligned
from validator.results.figures import CaseRecord, CaseScore, Figures
from validator.results.verdict import Flag
from validator.review.page import write_review
from validator.review.pictures import Photographer
from validator.runtime.files import sha256_file
from validator.runtime.machine import Machine
from validator.runtime.progress import SILENT
from validator.slides import open_slide, survey
from validator.slides.writer import write_slide
from validator.study import Study

PAIR = ("AT2", "GT450")
MARKUP = "=<img src=x onerror=alert(1)>"
PATCH = (512, 512, 256, 256)


@cache
def several_tasks():
    scanners = {"AT2": 0, "GT450": 1.4, "P": -1}
    return build_results("breast-panel", scanners, cases=48, kind="scores", labelled=False, lost={"P": 2})


def embed(tiles):
    """A tile's darkness, and a constant."""
    return np.array([[1 - tile.mean() / 255, 1] for tile in tiles], np.float32)


@dataclass(frozen=True)
class DarknessHead:
    """Its logit is the tiles' darkness: the mean, or with attention to the darkest."""

    attends: bool

    def score(self, bag):
        weights = (10 * self.attends * bag.features[:, 0]).softmax(0)
        logits = torch.stack([torch.zeros(()), weights @ bag.features[:, 0]])
        return HeadOutput(logits, weights if self.attends else None)


@dataclass
class Pictured:
    study: Study
    results: Results
    names: dict
    photographer: Photographer
    darkness: np.ndarray  # of each tile of "turned" on the first scanner
    pictures: dict = None
    page: Path = None

    def take(self):
        with (
            patch("validator.review.pictures.tile_embedder", return_value=embed),
            patch.object(Member, "load", lambda member, device: DarknessHead(member.path.name == "er")),
        ):
            return self.photographer.pictures(self.results, self.names, SILENT)

    def view(self, slide_id):
        return self.pictures[self.names[slide_id], PAIR]


def _write_slides(data):
    rng = np.random.default_rng(4)
    tissue, unrelated = ((243 * generate_tissue(rng, 0.5)).astype(np.uint8) for _ in range(2))
    marked = tissue.copy()
    x, y, width, height = PATCH
    marked[y : y + height, x : x + width] //= 2
    turned = np.rot90(np.pad(marked, ((20, 0), (0, 30), (0, 0)), constant_values=243))
    for slide_id, second in {"turned": turned, "other": unrelated, "gone": tissue}.items():
        for scanner, pixels in zip(PAIR, (tissue, second), strict=True):
            write_slide(data / "slides" / scanner / f"{slide_id}.svs", np.ascontiguousarray(pixels), MPP)


def _bag(scan, surveyed, path):
    with open_slide(scan.path) as slide, h5py.File(path, "w") as file:
        file["features"] = embed([slide.read(x, y, *surveyed.tile_px) for x, y in surveyed.positions()])
        file["coords"] = surveyed.positions()
    return inspect_bag(path)


def pictured_study(root):
    """Every call changed. "turned" has a dark patch, "other" is another slide, and "gone" has been deleted."""
    _write_slides(root / "data")
    study, tiling = load(root / "data", "embedding-only"), profile().tiling
    surveys = {scan: survey(scan.path, tiling) for scan in study.scans}
    bags = {scan: _bag(scan, surveys[scan], root / f"{number}.h5") for number, scan in enumerate(study.scans)}
    digests = {scan: sha256_file(scan.path) for scan in study.scans}
    (root / "data" / "slides" / "GT450" / "gone.svs").unlink()
    names = {slide_id: f"C-{number:08}" for number, slide_id in enumerate(study.slide_ids)}
    scores = {"AT2": CaseScore(probabilities=(0.6, 0.4), call="negative")}
    scores["GT450"] = CaseScore(probabilities=(0.3, 0.7), call="positive")
    cases = [CaseRecord(case=case, scores=dict.fromkeys(("er", "pr", "her2"), scores)) for case in names.values()]
    results = several_tasks().model_copy(update={"figures": Figures(cases=cases), "exclusions": ()})
    for task in ("er", "pr"):
        (root / task).write_text(task)
    ensembles = {task: Ensemble([Member(root / task, 0)], (0, 1)) for task in ("er", "pr")}
    features = Features(bags, {}, digests, surveys, encoder="stands in")
    cutter = Cutter(surveys, digests, tiling, Machine(root / "cache", "cpu", workers=1), seed=0)
    with h5py.File(bags[features.site["AT2", "turned"]].path) as file:
        darkness = file["features"][:, 0]
    found = Pictured(study, results, names, Photographer(study, features, ensembles, cutter), darkness)
    found.pictures = found.take()
    found.page = write_review(root / "private", results, study, names, found.pictures)
    return found


@dataclass
class Flagged:
    study: Study
    results: Results
    names: dict
    page: Path

    def changed(self, scanner=None, task=None):
        """The slides whose call differs from the reference's, worked out from the scores."""
        return {
            slide_id
            for slide_id, record in zip(self.names, self.results.figures.cases, strict=True)
            for name, scores in record.scores.items()
            for other, score in scores.items()
            if score.call != scores["AT2"].call and scanner in (None, other) and task in (None, name)
        }


def flagged_page(root):
    """A fail on several tasks, with lost scans, a reversal, a swap, an unaligned case and an id that holds markup."""
    results = several_tasks()
    cases = [record.case for record in results.figures.cases]
    records = [CaseRecord(case=one.case) if one.case == cases[1] else one for one in results.figures.cases]
    results = results.model_copy(update={"figures": Figures(cases=records)})
    changes = changed_calls(results)
    steady = [case for case in cases[2:] if case not in {one.case for one in changes}]
    special = {
        cases[0]: "lost-0",
        cases[1]: "excluded",
        **dict(zip(steady, (MARKUP, "007", "unaligned"), strict=False)),
    }
    names = {special.get(case, f"H26-{number:04}"): case for number, case in enumerate(cases)}
    saved = f"slide_id,cause,finding\n'{MARKUP},Our <i>own</i>,</textarea><i>seen</i>\n"
    study = load(slides(root / "data", names, results.scanners, {"findings.csv": saved}), "embedding-only")

    worst = next(one for one in changes if one.scanners == PAIR)
    facts = next(one for one in results.pair_facts if one.scanners == PAIR)
    tasks = {worst.task: facts.tasks[worst.task].model_copy(update={"reversals": (worst.case, cases[1])})}
    unaligned = [Unaligned(case=steady[2], reason="The same tissue was not found on both scans.")]
    alignment = Alignment(cases=40, aligned=39, tiles=39, unaligned=unaligned)
    added = {
        "flags": [Flag(kind="swap", scanners=PAIR, cases=steady[:2], description="Their shapes cross.")],
        "pair_facts": [facts.model_copy(update={"tasks": tasks})],
        "diagnoses": [Diagnosis(scanners=PAIR, summary="", alignment=alignment)],
    }
    results = results.model_copy(update=added)
    return Flagged(study, results, names, write_review(root / "private", results, study, names, {}))
