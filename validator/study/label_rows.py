"""Which rows of a table of labels are about which slide: by its id, its accession or its patient."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from validator.study.folders import slide_id_of
from validator.study.names import Lookalikes, loose
from validator.study.patients import PATIENT_COLUMNS, PatientIds, tcga_patient
from validator.study.tables import Table, TableRow

# Where an accession can end in a slide's id: at a separator, or before the block in H26-7013A1.
_END = re.compile(r"[\W_]+|(?<=\d{3})(?=[^\W\d_])|$")
_AT_MOST_A_YEAR = re.compile(r"\D*(\d\d|(19|20)\d\d)?")


def written_id(table: Table, row: TableRow, columns: Sequence[str]) -> str:
    return _joined(table.text(row, column) for column in columns)


def written_ids(table: Table, columns: Sequence[str]) -> list[str]:
    return list(map(_joined, zip(*map(table.cells, columns), strict=True)))


def _joined(parts: Iterable[str]) -> str:
    """Some programs write the core 1 as 1.0."""
    first, *rest = parts
    return "-".join(filter(None, [first, *(part.removesuffix(".0") for part in rest)]))


def starts(slide_id: str) -> list[str]:
    """Return the id and each start of it that could be an accession, the longest first."""
    return [slide_id[: end.start()] for end in _END.finditer(slide_id) if end.start()][::-1]


def _unseparated(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _is_cut_short(start: str, slide_id: str, *, among_longer_ids: bool) -> bool:
    """H26 is no accession of H26-7001, whereas P26 may be the case of P26-01 if all rows are written so."""
    number = re.match(r"[\W_]*(\d+)", slide_id[len(start) :])
    return bool(number and _AT_MOST_A_YEAR.fullmatch(start) and (among_longer_ids or len(number[1]) > 3))


def rows_of_slides(
    table: Table, columns: Sequence[str], slide_ids: Collection[str], patients: PatientIds, *, declared: bool
) -> dict[str, list[TableRow]]:
    """Return each slide's most specific rows. Only `declared` columns may differ from an id, or be just its start."""
    exact: dict[str, list[TableRow]] = defaultdict(list)
    alike: dict[str, list[TableRow]] = defaultdict(list)
    longer: dict[str, list[TableRow]] = defaultdict(list)  # by the first of several columns, for ids without a block
    of_patient: dict[str, list[TableRow]] = defaultdict(list)
    # Without a separator, only a fixed width shows where the accession ends: H26-71 with part 1 is not H26-711.
    unseparated: dict[str, list[TableRow]] = defaultdict(list)
    has_one_width = len(columns) > 1 and len(set(map(len, filter(None, table.cells(columns[0]))))) == 1
    for row in table.rows:
        written = written_id(table, row, columns)
        if not written:
            for patient in {table.text(row, column) for column in PATIENT_COLUMNS} - {""}:
                of_patient[patient].append(row)
            continue
        written = written if written in slide_ids else slide_id_of(written)
        exact[written].append(row)
        if declared:
            alike[loose(written)].append(row)
            if has_one_width:
                unseparated[_unseparated(written)].append(row)
            for count in range(1, len(columns)):
                longer[loose(written_id(table, row, columns[:count]))].append(row)
    # Slides and patients may both be numbered from 1, so a column that names slides does not also name patients.
    if all(key in patients.names(key) for key in exact.keys() & slide_ids):
        of_patient = exact | of_patient
    twins = Lookalikes(slide_ids if declared else ())
    has_longer_ids = declared and any(re.search(r"\d\D+\d", cell) for cell in table.cells(columns[0]))

    def candidates(slide_id: str) -> Iterator[list[TableRow] | None]:
        yield exact.get(slide_id)
        if patient := tcga_patient(slide_id):
            yield from (exact.get(start) for start in starts(slide_id) if len(start) >= len(patient))
        elif declared and not twins.of(slide_id):
            yield alike.get(loose(slide_id)) or longer.get(loose(slide_id))
            for start in starts(slide_id):
                if _is_cut_short(start, slide_id, among_longer_ids=has_longer_ids):
                    break
                yield exact.get(start) or alike.get(loose(start)) or unseparated.get(_unseparated(start))
        yield from map(of_patient.get, patients.names(slide_id))

    return {key: rows for key in sorted(slide_ids) if (rows := next(filter(None, candidates(key)), None))}
