"""`cases.csv`: one row for each case, scanner and task, the excluded ones too."""

import csv
import io
from collections.abc import Iterator

from validator.report.index import Reading
from validator.results import Results
from validator.results.figures import CaseRecord
from validator.wording import shown_as_text

_COLUMNS = (
    *("case", "scanner", "task", "status", "label", "call", "score", "reference_call", "discordant"),
    *("cosine_distance", "intra_scanner_distance", "exclusion_reason", "finding"),
)


def cases_csv(results: Results) -> bytes:
    """UTF-8 with a byte-order mark, without which Excel garbles names that are not ASCII."""
    columns = [*_COLUMNS, *(name for task in results.tasks.values() for name in task.output.columns)]
    columns += ["head"] * any(table.head for table in results.figures.call_tables)
    columns += ["correction_sha256"] * bool(results.applied_corrections)
    file = io.StringIO()
    writer = csv.DictWriter(file, list(dict.fromkeys(columns)))
    writer.writeheader()
    writer.writerows({column: shown_as_text(value) for column, value in row.items()} for row in _rows(results))
    return file.getvalue().encode("utf-8-sig")


def _rows(results: Results) -> Iterator[dict[str, object]]:
    reading = Reading(results)
    excluded = {(one.case, one.scanner): one.reason for one in results.exclusions if one.scanner is not None}
    records = {case: CaseRecord(case=case) for case, _ in excluded} | {one.case: one for one in results.figures.cases}
    for case, record in sorted(records.items()):
        for scanner in results.scanners:
            reason, hashes = excluded.get((case, scanner)), results.correction_hashes(scanner)
            for task in results.tasks or [""]:
                yield {
                    "case": case,
                    "scanner": scanner,
                    "task": task,
                    "status": "excluded" if reason is not None else _status(record, scanner, task),
                    "label": record.labels.get(task),
                    "cosine_distance": record.distance.get(scanner),
                    "intra_scanner_distance": record.intra_distance.get(scanner),
                    "exclusion_reason": reason,
                    "finding": results.findings.get(case),
                    **({"correction_sha256": " ".join(hashes)} if hashes else {}),
                    **_prediction(reading, record, scanner, task),
                }


def _status(record: CaseRecord, scanner: str, task: str) -> str:
    return "analysed" if not task or scanner in record.scores.get(task, {}) else "not scored"


def _prediction(reading: Reading, record: CaseRecord, scanner: str, task: str) -> dict[str, object]:
    """Where heads are judged one by one, a scanner's rows are of the head that its table of calls counts."""
    results, scores = reading.results, record.scores.get(task, {})
    if scanner not in scores:
        return {}
    cells: dict[str, object] = {}
    table = reading.tables.get((frozenset((results.reference or scanner, scanner)), task))
    if table and table.head and (pair := reading.counted(record, table)):
        scores, cells["head"] = dict(zip(table.scanners, pair, strict=True)), table.head
    own = scores[scanner]
    cells["call"] = own.call
    if results.reference in scores:
        reference_call = scores[results.reference].call
        cells |= {"reference_call": reference_call, "discordant": "no" if own.call == reference_call else "yes"}
    if own.probabilities:
        cells |= {name: own.probabilities[column] for name, column in results.tasks[task].output.columns.items()}
    return cells
