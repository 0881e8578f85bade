"""From report folders to a comparison on disk. Nothing is compared that does not verify."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from validator.errors import InputError, ValidatorError
from validator.report import environment, stylesheet
from validator.report.compare.differences import differences
from validator.report.compare.encoders import find_collapses, grids, task_summaries
from validator.report.compare.model import (
    USE_QC,
    ComparedReport,
    Comparison,
    EncoderComparison,
    Verdicts,
    encoder_name,
    line_up,
)
from validator.results import Results
from validator.runtime.files import sha256_json, written_whole
from validator.signing import Verification, verify
from validator.signing.checksums import SUMS
from validator.signing.trust import Paths
from validator.version import __version__


def arrange(reports: Sequence[Results]) -> tuple[EncoderComparison, ...]:
    """Return a comparison for each study with several encoders. `reports` are oldest first, and the latest counts."""
    studies: dict[Hashable, dict[str, Results]] = defaultdict(dict)
    for results in reports:
        studies[_study(results)][encoder_name(results)] = results
    return tuple(_encoders(list(study.values())) for study in studies.values() if len(study) > 1)


def _study(results: Results) -> Hashable:
    """Slides are known by their hashes. Features and scores differ by model, so there the counts must stand in."""
    slides = frozenset(item.sha256 for item in results.provenance.inputs if item.role == "slide")
    return frozenset(results.scanners), results.reference, slides or (results.enrolled, results.study.patients)


def _encoders(reports: Sequence[Results]) -> EncoderComparison:
    first, *others = reports
    unfair = [
        f"{encoder_name(results)} against {encoder_name(first)}: {sentence}"
        for results in others
        for sentence in differences(first, results)
    ]
    verdicts = [{item.scanners: item.verdict for item in own.verdicts if item.task is None} for own in reports]
    pairs = dict.fromkeys(pair for own in verdicts for pair in own)
    return EncoderComparison(
        report_ids=tuple(results.report_id for results in reports),
        encoders=tuple(map(encoder_name, reports)),
        pairs=tuple(Verdicts(scanners=pair, verdicts=tuple(own.get(pair) for own in verdicts)) for pair in pairs),
        unmet=tuple(map(_unmet, reports)),
        rows=line_up(reports),
        collapses=find_collapses(reports),
        differences=tuple(unfair),
    )


def _unmet(results: Results) -> tuple[str, ...]:
    unmet = (item for item in results.preconditions if not item.met)
    return tuple(dict.fromkeys(f"{item.task}: {item.reason}" if item.task else str(item.reason) for item in unmet))


def render_page(comparison: Comparison) -> str:
    page = environment().get_template("compare/page.html")
    return page.render(
        comparison=comparison,
        reports={report.report_id: report for report in comparison.reports},
        stylesheet=stylesheet(),
        version=__version__,
        grids=grids,
        task_summaries=task_summaries,
    )


class UnverifiedReports(ValidatorError):
    def __init__(self, verifications: list[Verification]) -> None:
        super().__init__("; ".join(f"{item.path}: {' '.join(item.problems)}" for item in verifications))
        self.verifications = verifications


def compare_reports(folders: Iterable[str | os.PathLike[str]], out: Path, *, trust: Paths = None) -> Comparison:
    """Verify the reports and write one HTML page: to `out` if it ends in .html, and else under `out/comparisons/`.

    A folder of reports, or the output folder above it, stands for all the reports in it.
    """
    verifications = [verify(path, trust) for folder in folders for path in _reports_in(Path(folder))]
    if failed := [verification for verification in verifications if not verification.ok]:
        raise UnverifiedReports(failed)
    if other := next((item for item in verifications if item.results is None), None):
        fix = 'Give validation reports. Each record of "validator qc" already charts every visit so far.'
        raise InputError(other.path, "It is a sealed record, and no validation report.", fix)
    distinct = {
        (item.results.report_id, item.results.seal.fingerprint): (item.results, item)
        for item in verifications
        if item.results
    }
    if len({report_id for report_id, _ in distinct}) < len(distinct):
        raise InputError("FOLDER", "Two reports have the same id and different seals.", "Leave one of them out.")
    if len(distinct) < 2:
        raise InputError("FOLDER", "A comparison needs at least two different reports.", "Give another report folder.")
    verified = sorted(distinct.values(), key=lambda pair: (pair[0].created, pair[0].report_id))
    reports = [results for results, _ in verified]
    encoder_comparisons = arrange(reports)
    if not encoder_comparisons:
        cause = "The reports are of different studies or of one encoder, so there are no encoders to compare."
        raise InputError("FOLDER", cause, f"Give the reports of several encoders on one study. {USE_QC}")
    comparison = Comparison(
        path=_destination(out, reports),
        reports=tuple(_described(*pair) for pair in verified),
        encoder_comparisons=encoder_comparisons,
    )
    page = render_page(comparison)
    try:
        with written_whole(comparison.path) as scratch:
            scratch.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(comparison.path, f"It cannot be written: {error.strerror}.", "Give another --out.") from None
    return comparison


def _reports_in(path: Path) -> list[Path]:
    if (path / "reports").is_dir() and not _is_report(path):
        path = path / "reports"
    inside = sorted(path.glob("[!.]*/"))
    return inside if any(map(_is_report, inside)) and not _is_report(path) else [path]


def _is_report(folder: Path) -> bool:
    return any((folder / name).exists() for name in (SUMS, "report.pdf", "results.json"))


def _destination(out: Path, reports: list[Results]) -> Path:
    name = f"{reports[-1].created:%Y%m%d}-{sha256_json([results.report_id for results in reports])[:8]}.html"
    path = out if out.suffix.lower() == ".html" else out / "comparisons" / name
    if any((folder / SUMS).exists() for folder in path.resolve().parents[:2]):
        raise InputError(out, "It is in a sealed folder, which would then no longer verify.", "Give another --out.")
    return path


def _described(results: Results, verification: Verification) -> ComparedReport:
    seal = verification.signatures[0]
    return ComparedReport(
        report_id=results.report_id,
        created=results.created,
        encoder=encoder_name(results),
        profile=results.profile.name,
        verdict=results.verdict,
        approved=verification.approved,
        signer=seal.signer,
        fingerprint=seal.fingerprint,
        trusted=seal.trusted,
        generated=results.study.generated,
        corrected=[results.named(name) for name in results.scanners if results.correction_hashes(name)],
    )
