"""A saved correction that study.yaml names, and the runs that it is refused for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import NoReturn, Self

from safetensors import safe_open

from validator.correction.files import Fit, read_fit
from validator.errors import InputError
from validator.heads.frozen import FeatureSource
from validator.profile import Tiling
from validator.results import Results
from validator.results.diagnosis import METHOD_NAMES, Correction
from validator.results.model import CLOSED, ModelRecord
from validator.results.older.records import model_of
from validator.results.site import HeadRecord
from validator.study import Study
from validator.study.pseudonyms import Pseudonyms

SITE = "the site of a correction"  # its keyed digest tells one secret from another, and gives away neither
_FIT_ANOTHER = "Run with --corrections to fit one for this study's scanner and model."


@dataclass(frozen=True)
class SavedCorrection:
    """All that is known of it comes from the sealed report that holds the same bytes."""

    path: Path
    scanner: str  # that it is applied to: the one it was made for, or a rescan on that one
    sha256: str
    fit: Fit
    made: Correction
    report: Results

    @classmethod
    def of(cls, path: Path, scanner: str, content: bytes, report: Results, name: str) -> Self:
        """`name` is the file's in the report's folder."""
        made = next((one for one in report.corrections if one.file == name), None)
        if made is None:
            raise InputError(path, "It is not a correction.", 'Name a file of the report that begins "correction-".')
        return cls(path, scanner, sha256(content).hexdigest(), read_fit(made.method, content), made, report)

    @property
    def of_pixels(self) -> bool:
        return self.made.method == "colour_transform"

    @property
    def of_features(self) -> bool:
        """A colour table is fitted on pixels, and a recalibration of supplied scores on those alone."""
        return not self.of_pixels and not (self.made.task and self.report.head_source == "scores")

    def refuse(self, cause: str, fix: str = _FIT_ANOTHER) -> NoReturn:
        raise InputError(self.path, cause, fix)


def named_files(study: Study) -> list[tuple[str, Path]]:
    """Return each scanner with each file that corrects it. A rescan is corrected as its original is."""
    found = []
    for scanner in study.scanners:
        names = study.config.scanner(scanner).correction
        if names and study.reference == study.repeats.get(scanner, scanner):
            place = f"{study.tables['study.yaml']}, scanners.{scanner}.correction"
            raise InputError(place, "The reference is never corrected.", "Name it under the scanner that it corrects.")
        names = names or study.config.scanner(study.repeats.get(scanner, scanner)).correction
        found += [(scanner, study.root / name) for name in names]
    return found


def hashes_by_scanner(corrections: Sequence[SavedCorrection]) -> dict[str, tuple[str, ...]]:
    scanners = dict.fromkeys(one.scanner for one in corrections)
    return {name: tuple(sorted(one.sha256 for one in corrections if one.scanner == name)) for name in scanners}


def check_study(corrections: Sequence[SavedCorrection], study: Study, tiling: Tiling) -> None:
    """Refuse one that was made for another scanner, or has nothing here to act on."""
    for one in corrections:
        if one.made.scanner != study.repeats.get(one.scanner, one.scanner):
            one.refuse(f'It was made for the scanner "{one.made.scanner}", not for "{one.scanner}".')
        tasks = [other.made.task for other in corrections if other.scanner == one.scanner]
        if len(tasks) > 1 and (None in tasks or len(set(tasks)) < len(tasks)):
            cause = f'Another correction is named for "{one.scanner}" too, and each was fitted alone.'
            one.refuse(cause, "Name one correction, or one recalibration for each task.")
        if one.made.task:
            _check_scores(one, one.made.task, study)
        elif study.kind == "scores" or study.scores or (one.of_pixels and study.kind != "slides"):
            what = "the laboratory's own scores" if study.scores or study.kind == "scores" else "features"
            cause = f"A {METHOD_NAMES[one.made.method]} cannot be applied to {what}."
            one.refuse(cause, "Give the input that it was fitted on, or name a recalibration.")
        elif one.of_pixels and (fitted := one.report.profile.tiling.colour) != tiling.colour:
            one.refuse(f"It was fitted with tiling.colour {fitted}, and this run has {tiling.colour}.")


def _check_scores(one: SavedCorrection, task: str, study: Study) -> None:
    fitted = one.report.tasks[task]
    if task not in study.tasks or study.tasks[task].classes != fitted.classes:
        one.refuse(f'It recalibrates the task "{task}" ({", ".join(fitted.classes)}), which this run does not have.')
    if (one.report.head_source == "scores") != (task in study.scores):
        sources = ["a head's scores", "the laboratory's own scores"][:: 1 if task in study.scores else -1]
        one.refuse(f"It was made for {sources[0]}, and this run has {sources[1]}.")
    if task in study.scores and study.scores[task].calls_only:
        one.refuse("A recalibration cannot be applied to bare calls.", "Give the product's scores.")
    product = ModelRecord.of(CLOSED, product=study.config.product, version=study.config.product_version)
    if task in study.scores and not model_of(one.report).may_be(product):
        one.refuse(f'It was made for another product ("{model_of(one.report).title}").')


def check_site(corrections: Iterable[SavedCorrection], names: Pseudonyms | None) -> None:
    """Under another secret, the patients that it was fitted on would not be recognised."""
    for one in corrections:
        if (cohort := one.report.fitted_cohort) and cohort.site != (names and names.digest(SITE)):
            cause = f"Its report, {one.report.report_id}, was made in another output folder, or with another secret."
            one.refuse(cause, "Use the --out of that run, with its private folder as it was.")


def check_encoder(corrections: Iterable[SavedCorrection], source: FeatureSource) -> None:
    for one in corrections:
        made_with = one.report.encoder or one.report.imported_features
        if made_with is None or not one.of_features:
            continue
        name = getattr(made_with, "name", None) or getattr(made_with, "encoder_name", None)
        with safe_open(one.path, "numpy") as file:
            fingerprint = file.metadata().get("encoder_fingerprint")
        other = fingerprint != source.fingerprint if fingerprint and source.fingerprint else _differ(name, source.name)
        if other or made_with.width != source.width:
            one.refuse(
                f"It was made for another encoder, or other weights ({name or 'unnamed'}, width {made_with.width})."
            )


def check_weights(corrections: Iterable[SavedCorrection], weights: Mapping[str, tuple[str, ...]]) -> None:
    """`weights` are the hashes of each task's heads, as far as they are known yet."""
    for one in corrections:
        for made_for in one.report.heads:
            if made_for.task == one.made.task and weights.get(made_for.task) not in (None, made_for.weights_sha256):
                _refuse_heads(one)


def check_heads(corrections: Sequence[SavedCorrection], heads: Sequence[HeadRecord]) -> None:
    """`heads` gave this run's scores."""
    used = {head.task: (head.weights_sha256, head.heads, head.combine) for head in heads}
    for one in corrections:
        for made_for in one.report.heads:
            wanted = made_for.weights_sha256, made_for.heads, made_for.combine
            if made_for.task == one.made.task and used.get(made_for.task) != wanted:
                _refuse_heads(one)


def _refuse_heads(one: SavedCorrection) -> NoReturn:
    fix = f'Under "head" in study.yaml, name the heads of report {one.report.report_id}.'
    if one.report.head_source == "cross_validation":
        fix = "Cross-validated heads serve one study only. Fit it again with a frozen head or a training cohort."
    one.refuse("It recalibrates another head than this run's.", fix)


def _differ(*names: str | None) -> bool:
    """Names that were not stated differ from none."""
    return len({"".join(filter(str.isalnum, name.casefold())) for name in names if name}) > 1
