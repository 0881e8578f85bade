"""Loading heads of any kind, and scoring bags with them. Frozen and trained heads both go this way."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax

from validator.errors import InputError
from validator.features import Bag
from validator.heads.abmil import load_abmil
from validator.heads.bags import BagStore, LoadedBag, head_threads, memory_budget
from validator.heads.description import FrozenHead, Output
from validator.heads.files import EXPORT, is_onnx
from validator.heads.linear import load_linear
from validator.heads.model import Head, WeightFile
from validator.heads.onnx_head import load_onnx, stoppable
from validator.runtime.full_device import needing_room
from validator.runtime.progress import SILENT, Progress

# What a checkpoint is, by one of its keys. Weights do not say how they are used, so these come as ONNX.
_OTHER_KINDS = {
    r"classifiers\.\d+\.weight": "a CLAM-MB checkpoint",
    r"attention_net\.[23]\.0\.weight": "a checkpoint of CLAM with ungated attention",
    r"pos_layer\..*": "a TransMIL checkpoint",
    r"b_classifier\..*": "a DSMIL checkpoint",
    r"project_features\..*": "a checkpoint of STAMP's transformer",
    r"\d+\.weight": "a checkpoint of a multilayer perceptron, such as STAMP's MLP",
}
_ROUNDING = 0.005  # of a sum of probabilities in half precision
_MIRRORED = 1e-5
_CERTAIN = 1e-30  # stands for a probability of 0, whose logarithm would spoil a mean


def _refuse_other_kinds(file: WeightFile, device: torch.device) -> None:
    for pattern, kind in _OTHER_KINDS.items():
        if any(re.fullmatch(pattern, key) for key in file.tensors):
            fix = "Judge it by its own scores, beside the slides (docs/scores.md)." if "TransMIL" in kind else EXPORT
            raise InputError(file.path, f"It is {kind}, which cannot be run from its weights alone.", fix)


# A loader gives None for a file of another kind. ABMIL's is last: it says what a file that none takes is lacking.
LOADERS: tuple[Callable[[WeightFile, torch.device], Head | None], ...] = (
    load_onnx,
    load_linear,
    _refuse_other_kinds,
    load_abmil,
)


def load_head(
    path: Path,
    device: str = "cpu",
    *,
    micrometres: bool = False,
    output: Output | None = None,
    classes: tuple[str, ...] = (),
) -> Head:
    file = WeightFile(path, micrometres, output, classes)
    with needing_room(device, "the heads"):
        return next(head for load in LOADERS if (head := load(file, torch.device(device))) is not None)


@dataclass(frozen=True)
class Member:
    """Under cross-validation, the folds of one repeat fill one row, each for the patients that it never saw."""

    path: Path
    row: int
    patients: frozenset[str] | None = None  # None for all
    micrometres: bool = False
    output: Output | None = None
    classes: tuple[str, ...] = ()

    def load(self, device: str = "cpu") -> Head:
        return load_head(self.path, device, micrometres=self.micrometres, output=self.output, classes=self.classes)


@dataclass(frozen=True)
class Ensemble:
    """The heads of one task, and what their outputs mean."""

    members: Sequence[Member]
    order: Sequence[int]  # for each of the task's classes, the output that stands for it
    combine: str = "separate"
    output: Output | None = "logits"  # None where they are taken for logits, and nobody has said so

    @classmethod
    def frozen(cls, head: FrozenHead, order: Sequence[int]) -> "Ensemble":
        described = head.description
        micrometres = described.coordinates == "micrometres"
        members = [
            Member(path, row, None, micrometres, described.output, described.classes)
            for row, path in enumerate(head.weight_files)
        ]
        return cls(members, order, described.combine or "separate", described.gives)

    def probabilities(self, outputs: NDArray[np.float64]) -> NDArray[np.float64]:
        """Turn (rows, cases, outputs) into (heads, cases, classes). Rows that are combined become one head.

        A value stays as it is, in the one column.
        """
        each = self.widened(outputs)[..., self.order]
        if self.combine == "mean_logit":
            logits = np.log(each.clip(_CERTAIN)) if self.output == "probabilities" else each
            return softmax(logits.mean(axis=0, keepdims=True), axis=-1)
        if self.output == "probabilities":
            each = each / each.sum(axis=-1, keepdims=True)
        elif self.output != "value":
            each = softmax(each, axis=-1)
        return each if self.combine == "separate" else each.mean(axis=0, keepdims=True)

    def widened(self, outputs: NDArray[np.float64]) -> NDArray[np.float64]:
        """One output for two classes is the second's: sigmoid(z) is the second entry of softmax(0, z)."""
        if (outputs.shape[-1], len(self.order)) != (1, 2):
            return outputs
        return np.concatenate([1 - outputs if self.output == "probabilities" else 0 * outputs, outputs], axis=-1)

    def check(self, member: Member, outputs: Sequence[NDArray[np.float64]]) -> None:
        """Refuse a head whose outputs, one array for each of several bags, are not what they are said to be."""
        if odd := {len(one) for one in outputs if len(self.widened(one)) != len(self.order)}:
            said = "one value" if self.output == "value" else f"{len(self.order)} classes"
            cause = f"It has {odd.pop()} outputs, and its description lists {said}."
            raise InputError(member.path, cause, "Correct the description.")
        values = np.array(outputs)
        if not values.size or self.output == "value":
            return
        inside = values.min() >= 0 and values.max() <= 1 + 1e-6
        shares = inside and np.allclose(values.sum(axis=1), 1, rtol=0, atol=_ROUNDING)
        if self.output == "probabilities" and not (inside if values.shape[1] == 1 else shares):
            cause = f"Its outputs {'do not add up to 1' if inside else 'leave 0 to 1'}, so they are not probabilities."
            fix = 'Correct "output" in its description. Of separate sigmoids, export only that of the positive class.'
            raise InputError(member.path, cause, fix)
        # Logits do not add up to 1, or fill 0 to 1 and never leave it, whatever the description says.
        squashed = is_onnx(member.path) and (shares or (inside and values.min() < 0.01 and values.max() > 0.99))
        if (self.output is None and inside) or (self.output == "logits" and squashed):
            cause = "Its outputs all lie in 0 to 1. If they are probabilities, squashing them again would hide a shift."
            fix = 'Write "output: probabilities" in its description' + (", or else logits." if not squashed else ".")
            raise InputError(member.path, cause, fix)
        # scikit-learn's one score z is exported as (-z, z), and the softmax of that is the sigmoid of 2z.
        mirrored = values.shape[1] == 2 and np.ptp(values.sum(axis=1)) < _MIRRORED * np.ptp(values[:, 1])
        if is_onnx(member.path) and self.output != "probabilities" and mirrored:
            cause = "Its two outputs mirror each other, as raw scores do. Read as two logits, they could count twice."
            fix = 'Export probabilities (in skl2onnx, without raw_scores), and write "output: probabilities".'
            raise InputError(member.path, cause, fix)


def score_bags(
    ensembles: Mapping[str, Ensemble],
    bags: Mapping[str, Sequence[Bag | None]],
    patients: Sequence[str],
    device: str = "cpu",
    workers: int | None = None,
    progress: Progress = SILENT,
) -> dict[str, dict[str, NDArray[np.float64]]]:
    """Return (heads, cases, classes) by task and scanner, NaN where a case has no bag. Each bag is read once.

    `bags` lists each scanner's cases in the order of `patients`.
    """
    scans = [(scanner, case, bag) for scanner, own in bags.items() for case, bag in enumerate(own) if bag]
    heads: list[tuple[str, Member, Head, dict[int, NDArray[np.float64]]]] = [
        (task, member, member.load(device), {}) for task, ensemble in ensembles.items() for member in ensemble.members
    ]

    def fill(pair: tuple[int, tuple[int, LoadedBag]]) -> None:
        (_, member, head, found), (index, bag) = heads[pair[0]], pair[1]
        if member.patients is None or patients[scans[index][1]] in member.patients:
            found[index] = head.score(bag).values.cpu().double().numpy()

    where = torch.device(device)
    store = BagStore([bag for _, _, bag in scans], where, memory_budget(where), keep=False)
    with (
        progress.stage("Scoring", len(scans), "scans") as advance,
        head_threads(where, workers) as each,
        stoppable(head for _, _, head, _ in heads),
    ):
        for block in store.blocks(range(len(scans))):
            list(each(fill, product(range(len(heads)), block.items())))
            if where.type != "cpu" and 0 in block:
                for member, head in {task: (member, head) for task, member, head, _ in heads}.values():
                    hold_against_cpu(member, head, block[0], device)
            advance(len(block))

    outputs = {}
    for task, ensemble in ensembles.items():
        shape = (ensemble.members[-1].row + 1, len(patients), len(ensemble.order))
        outputs[task] = {scanner: np.full(shape, np.nan) for scanner in bags}
    for task, member, _, found in heads:
        ensembles[task].check(member, list(found.values()))
        for index, values in found.items():
            scanner, case, _ = scans[index]
            outputs[task][scanner][member.row, case] = ensembles[task].widened(values)
    return {
        task: {scanner: ensembles[task].probabilities(found) for scanner, found in own.items()}
        for task, own in outputs.items()
    }


def hold_against_cpu(member: Member, head: Head, bag: LoadedBag, device: str) -> None:
    """Refuse a device on which a head gives other outputs than on the CPU. Both compute in fp32."""
    expected = member.load().score(LoadedBag(bag.path, bag.features.cpu())).values
    found = head.score(bag).values.cpu()
    if not torch.allclose(found, expected, rtol=0.01, atol=0.01, equal_nan=True):
        cause = f"A head's output on it differs from the CPU's by {(found - expected).abs().max():.3g}."
        raise InputError(f"--device {device}", cause, 'Run "validator selftest", or choose another device.')


def tile_spreads(ensemble: Ensemble, bags: Sequence[Bag], halves: int) -> tuple[NDArray[np.float64], ...]:
    """Return the standard deviations over random halves of each bag, (bags, classes), and the bags' tile counts."""
    cpu, heads = torch.device("cpu"), [member.load() for member in ensemble.members]

    def of_half(bag: LoadedBag, seed: int) -> NDArray[np.float64]:
        tiles = len(bag.features)
        rows = np.sort(np.random.default_rng(seed).permutation(tiles)[: (tiles + 1) // 2])
        half = LoadedBag(bag.path, bag.features[rows], rows)
        outputs = [[ensemble.widened(head.score(half).values.double().numpy())] for head in heads]
        return ensemble.probabilities(np.array(outputs)).mean(axis=(0, 1))

    spreads = []
    with head_threads(cpu, None) as each, stoppable(heads):
        for block in BagStore(bags, cpu, memory_budget(cpu), keep=False).blocks(range(len(bags))):
            spreads += [np.std(list(each(partial(of_half, bag), range(halves))), axis=0) for bag in block.values()]
    return np.array(spreads), np.array([bag.n_tiles for bag in bags], float)
