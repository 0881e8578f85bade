"""Pictures of the cases under review, through the cache. A fault here is told on the page, and never ends a run."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow

from validator.errors import InputError
from validator.extraction import Features, first_device, tile_embedder
from validator.features import read_features
from validator.features.corrected import as_used
from validator.registration.register import Cutter
from validator.registration.tiles import small_jpeg
from validator.results import Results
from validator.results.changes import ChangedCall
from validator.results.site import CasePicture
from validator.review.cases import Pair, cases_to_review
from validator.review.views import Box, ScanView, ViewJob, Views, view_pair
from validator.runtime.files import sha256_file, written_whole
from validator.runtime.progress import Progress
from validator.runtime.subprocesses import TIMEOUT_S, Children
from validator.slides import READER_VERSION
from validator.study import Scan, Study
from validator.study.pseudonyms import Pseudonyms
from validator.yamlfile import Strict

if TYPE_CHECKING:
    from validator.heads.score import Ensemble, Member
    from validator.review.effects import CaseModel

VERSION = 1
"""Changes whenever the same slides, features and heads would give other pictures."""

MOST_PAIRS = 200
TILES_SHOWN = 3
TRIALS = (8, 24)  # the fewest and the most; each scores the whole bag again
TRIAL_BUDGET = 1_000_000  # tiles times heads times trials
SHARED_CASES = 6
SHARED_PX = 256


class TileView(Strict):
    jpegs: tuple[str, str]
    boxes: tuple[Box, Box]
    place: Box
    value: float


class TaskView(Strict):
    """`by_score` says that the tiles' values are their effects on the score, and not distances between features."""

    attention: tuple[str, str] | None
    tiles: tuple[TileView, ...]
    tried: int
    of: int
    by_score: bool


class PairView(Strict):
    scans: tuple[ScanView, ScanView]
    unaligned: str | None
    tasks: dict[str, TaskView]


Pictures = dict[tuple[str, Pair], PairView | str]  # by pseudonym and scanners; a string says why there is none


@dataclass(frozen=True)
class _Question:
    """Which output of which heads moved, and which way."""

    members: tuple["Member", ...]
    column: int
    direction: int


@dataclass(frozen=True)
class _Subject:
    scans: tuple[Scan, Scan]
    questions: dict[str, _Question]  # by task


@dataclass(frozen=True)
class Photographer:
    study: Study
    features: Features
    ensembles: Mapping[str, "Ensemble"]
    cutter: Cutter

    def pictures(self, results: Results, names: Pseudonyms, progress: Progress) -> Pictures:
        scans = {(scanner, names[slide_id]): scan for (scanner, slide_id), scan in self.features.site.items()}
        wanted = [(one.case, *entry) for one in cases_to_review(results) for entry in one.pairs.items()]
        found: Pictures = {
            (case, pair): f"Only the worst {MOST_PAIRS} pairs of scans are pictured." for case, pair, _ in wanted
        }
        pending: dict[tuple[str, Pair], _Subject] = {}
        for case, pair, changes in wanted[:MOST_PAIRS]:
            with _failure_told(found, [(case, pair)]):
                first, second = (scans[scanner, case] for scanner in pair)
                subject = _Subject((first, second), {one.task: self._question(one, first, results) for one in changes})
                try:
                    found[case, pair] = PairView.model_validate_json(self._path(subject).read_bytes())
                except (OSError, ValueError):
                    pending[case, pair] = subject
        if pending:
            with _failure_told(found, list(pending)):
                found |= self._take_all(pending, progress)
        return found

    def _question(self, change: ChangedCall, scan: Scan, results: Results) -> _Question:
        if change.task not in self.ensembles or change.outputs is None:
            return _Question((), 0, 1)
        patient = self.study.patients[scan.slide_id]
        members = [one for one in self.ensembles[change.task].members if patient in (one.patients or [patient])]
        moved = np.subtract(change.outputs[1], change.outputs[0])
        column = change.column(results.tasks[change.task].output)
        chosen = tuple(one for one in members if change.head in (None, one.row + 1))
        return _Question(chosen, column, 1 if moved[column] > 0 else -1)

    @cached_property
    def _weights(self) -> dict[Path, str]:
        return {one.path: sha256_file(one.path) for ensemble in self.ensembles.values() for one in ensemble.members}

    def _path(self, subject: _Subject) -> Path:
        cutter = self.cutter
        scans = [
            (cutter.digests[scan], cutter.surveys[scan].description.mpp, self.features.bags[scan].sha256)
            for scan in subject.scans
        ]
        questions = {
            task: [
                [self._weights[member.path] for member in one.members],
                one.members and (list(self.ensembles[task].order), self.ensembles[task].combine),
                one.column,
                one.direction,
            ]
            for task, one in subject.questions.items()
        }
        key = ("review", VERSION, READER_VERSION, cutter.tiling.model_dump(), scans, questions)
        return cutter.store.path(*key).with_suffix(".json")

    def _take_all(self, pending: dict[tuple[str, Pair], _Subject], progress: Progress) -> Pictures:
        import torch

        from validator.heads.bags import head_threads
        from validator.review.effects import CaseModel

        own_device = self.cutter.machine.own_device
        device, workers, found = first_device(own_device), self.cutter.workers, Pictures()
        asked = [question for subject in pending.values() for question in subject.questions.values()]
        heads = {member: member.load(device) for member in {member for one in asked for member in one.members}}
        encoder = self.features.encoder
        embed = tile_embedder(encoder, self.cutter.tiling, own_device) if asked and encoder else None

        def take(key: tuple[str, Pair]) -> None:
            models = {
                task: CaseModel(self.ensembles[task], [heads[member] for member in one.members], device, each)
                for task, one in pending[key].questions.items()
                if one.members
            }
            with _failure_told(found, [key]):
                found[key] = self._take(pending[key], models, children, partial(each, embed))

        with (
            head_threads(torch.device(device), workers) as each,
            Children() as children,
            progress.stage("Picturing", len(pending), "cases") as advance,
        ):
            for _ in children.map(take, list(pending), workers):
                advance(1)
        return found

    def _take(
        self, subject: _Subject, models: dict[str, "CaseModel"], children: Children, embed: Callable[..., Iterator]
    ) -> PairView:
        bags = [self.features.bags[scan] for scan in subject.scans]
        attention = dict.fromkeys(subject.questions)
        for task, model in models.items():
            ours, theirs = (model.attention(bag) for bag in bags)
            attention[task] = None if ours is None or theirs is None else (ours, theirs)
        work = bags[0].n_tiles * max((len(model.heads) for model in models.values()), default=1)
        job = ViewJob(
            surveys={scan: self.cutter.surveys[scan] for scan in subject.scans},
            bags=tuple(bag.path for bag in bags),
            attention=attention,
            trials=int(np.clip(TRIAL_BUDGET // work, *TRIALS)),
            to_srgb=self.cutter.tiling.colour == "icc",
        )
        views = children.call(subject.scans[1].path, view_pair, job, timeout_s=2 * TIMEOUT_S)
        batches = [[tile.pixels[1]] for tile in views.tiles.values()]
        vectors = {row: batch[0] for row, batch in zip(views.tiles, embed(batches), strict=True)}
        tasks = {}
        for task, rows in views.shortlists.items():
            question, others = subject.questions[task], as_used(bags[1], np.array([vectors[row] for row in rows]))
            if task in models:
                values = models[task].effects(bags[0], rows, others)[:, question.column]
            else:
                values = _cosine_distances(as_used(bags[0], read_features(bags[0].path)[rows]), others)
            order = np.argsort(-question.direction * values, kind="stable")[:TILES_SHOWN]
            tasks[task] = TaskView(
                attention=views.attention.get(task),
                tiles=tuple(_tile(views, rows[at], values[at]) for at in order if question.direction * values[at] > 0),
                tried=len(rows),
                of=bags[0].n_tiles,
                by_score=task in models,
            )
        view = PairView(scans=views.scans, unaligned=views.unaligned, tasks=tasks)
        with suppress(OSError), written_whole(self._path(subject)) as scratch:
            scratch.write_text(view.model_dump_json())
        return view


@contextmanager
def _failure_told(found: Pictures, keys: Sequence[tuple[str, Pair]]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - hours of extraction must still give their report
        cause = error.cause if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        found |= dict.fromkeys(keys, f"The pictures could not be made. {cause}")


def _cosine_distances(first: NDArray, second: NDArray) -> NDArray:
    return 1 - np.sum(first * second, axis=1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


def _tile(views: Views, row: int, value: float) -> TileView:
    tile = views.tiles[row]
    ours, theirs = (small_jpeg(one, max(one.shape)) for one in (tile.pixels[0], views.orientation.undo(tile.pixels[1])))
    return TileView(jpegs=(ours, theirs), boxes=tile.boxes, place=tile.place, value=value)


def shared_pictures(results: Results, pictures: Pictures) -> tuple[CasePicture, ...]:
    """Return the worst changed call of each of the worst cases, made small, for the shared report."""
    changes = [one.changes[0] for one in cases_to_review(results) if one.changes]
    found: list[CasePicture] = []
    for change in sorted(changes, key=lambda one: (not one.reversal, -one.size)):
        view = pictures.get((change.case, change.scanners))
        if isinstance(view, PairView) and len(found) < SHARED_CASES:
            task = view.tasks.get(change.task)
            found.append(
                CasePicture(
                    case=change.case,
                    task=change.task,
                    scanners=change.scanners,
                    scans=[_smaller(scan.jpeg) for scan in view.scans],
                    width_mm=view.scans[0].width_mm,
                    aligned=view.unaligned is None,
                    tiles=list(map(_smaller, task.tiles[0].jpegs)) if task and task.by_score and task.tiles else None,
                )
            )
    return tuple(found)


def _smaller(jpeg: str) -> str:
    return small_jpeg(np.array(Pillow.open(io.BytesIO(base64.b64decode(jpeg)))), SHARED_PX)
