"""What the output folder remembers: the validation that the checks maintain, and the record before this one."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from validator.errors import InputError
from validator.results import Results, load_results
from validator.results.control import QcRecord
from validator.study.controls import Controls
from validator.study.pseudonyms import Pseudonyms
from validator.wording import listed


def maintained(controls: Controls, out: Path, names: Pseudonyms) -> dict[str, str]:
    """Return by scanner the report that study.yaml names, by id or folder, or else its latest in `out`."""
    scanners, stated = {occasion.scanner for occasion in controls.occasions}, controls.config.maintains
    folders = [out / "reports" / stated, controls.root / stated] if stated else sorted(out.glob("reports/[!.]*/"))
    found = dict.fromkeys(scanners, f"{names.withhold(stated)}, as declared") if stated else {}
    for folder in folders:
        with suppress(InputError, OSError):
            results = load_results(folder)
            found |= {name: _standing(results, name) for name in scanners if stated or name in results.scanners}
    return found


def _standing(results: Results, scanner: str) -> str:
    if scanner not in results.scanners:
        return f"{results.report_id}, which has no scanner of this name"
    verdict = "the reference" if scanner == results.reference else results.scanners[scanner].verdict
    return f"{results.report_id} ({verdict})"


def changes_since(previous: QcRecord | None, record: QcRecord) -> Iterator[str]:
    """Every record judges all the visits anew, so a visit that is taken away or rewritten must be told."""
    if previous is None:
        return
    since = f"the last record, {previous.report_id}"
    if previous.model_sha256 != record.model_sha256:
        yield f"The model changed since {since}, which had {previous.model}. Every visit was judged anew."
    if previous.settings != record.settings:
        yield f"The profile's qc settings changed since {since}."
    for name, before in previous.scanners.items():
        now = {visit.date: visit.status for visit in record.scanners[name].visits} if name in record.scanners else {}
        if gone := [str(visit.date) for visit in before.visits if visit.date not in now]:
            yield f"{name}: visits that were in {since}, are gone: {listed(gone, 4)}."
        alarms = [visit.date for visit in before.visits if visit.status == "out_of_control"]
        if cleared := [str(day) for day in alarms if now.get(day, "out_of_control") != "out_of_control"]:
            yield f"{name}: visits that were out of control in {since}, no longer are: {listed(cleared, 4)}."
