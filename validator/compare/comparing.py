"""From report folders to a comparison on disk. Nothing is compared that does not verify."""

import os
from collections.abc import Iterable
from pathlib import Path

from validator.compare.arranging import arrange
from validator.compare.drift import FALSE_ALARM_RATE
from validator.compare.model import ComparedReport, Comparison
from validator.compare.page import render_page
from validator.compare.rows import encoder_name
from validator.errors import InputError, ValidatorError
from validator.files import sha256_json, written_whole
from validator.results import Results
from validator.signing import Verification, verify
from validator.signing.checksums import SUMS
from validator.signing.trust import Paths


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
    encoder_comparisons, timelines = arrange(reports)
    comparison = Comparison(
        path=_destination(out, reports),
        reports=tuple(_described(*pair) for pair in verified),
        encoder_comparisons=encoder_comparisons,
        timelines=timelines,
        false_alarm_rate=FALSE_ALARM_RATE,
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
    )
