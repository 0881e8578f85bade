"""A product's own scores beside slides or features: the scores give the verdict, and the scans say why."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from validator.errors import InputError
from validator.study.names import Lookalikes, difference
from validator.study.problems import Problems
from validator.study.tables import Table
from validator.wording import counted, quoted

Key = tuple[str, str]  # scanner, slide id


def spelled_as_scans(table: Table, slide_ids: Collection[str]) -> Table:
    """An id that a mapping joined from several columns takes the separators that the scans' names have."""
    scans = {_parts(slide_id): slide_id for slide_id in slide_ids}
    if len(scans) < len(slide_ids):
        return table
    rows = [row._replace(cells=(scans.get(_parts(row.cells[0]), row.cells[0]), *row.cells[1:])) for row in table.rows]
    return replace(table, rows=rows)


def _parts(slide_id: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+|[^\W\d_]+", slide_id))


def match_scores(scored: Collection[Key], scanned: Collection[Key], source: Path, problems: Problems) -> None:
    """Refuse scores and scans that go by different names. A scan with no score is an exclusion, and is told as one."""
    with_scores, with_scans = ({scanner for scanner, _ in keys} for keys in (scored, scanned))
    if with_scores != with_scans:
        cause = f"Its scanners are {quoted(sorted(with_scores))}, and the scans are from {quoted(sorted(with_scans))}."
        raise InputError(source, cause, "Give scores and scans for each scanner, under the same name.")
    for scanner in sorted(with_scores):
        own, others = ({case for name, case in keys if name == scanner} for keys in (scored, scanned))
        if not (lacking := sorted(own - others)):
            continue
        near = Lookalikes(others - own).of(lacking[0])
        fix = f"{difference(near, lacking[0])} If they are one slide, give them one id." if near else None
        if own.isdisjoint(others):
            cause = f"None of its ids on {scanner} is that of a scan, such as {quoted(sorted(others)[:1])}."
            raise InputError(source, cause, fix or "Give each slide the same id in the table as among the scans.")
        cause = f"{scanner} has a score and no scan for {counted(len(lacking), 'case')}: {quoted(lacking)}."
        problems.warn(source, cause, fix or "Add the scans. The scores are judged without them too.", scanner)
