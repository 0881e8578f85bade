"""Which slides belong to one patient."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from validator.errors import InputError
from validator.study.classes import no_result
from validator.study.names import SHORTENED, Lookalikes, difference, folded
from validator.study.problems import MAX_SCANNERS, Problems
from validator.study.tables import Table, TableRow, column_key
from validator.wording import counted, quoted

PATIENT_COLUMNS = ("patient_id", "case_id")  # the second is CLAM's, and counts only where the first says nothing
LIKE_A_PATIENT = (
    "patientid",
    "mrn",
    "medicalrecordnumber",
    "patientno",
    "patientnumber",
    "pid",
    "subjectid",
    "subject",
)

_LIKE_AN_ID = re.compile(
    r"(slide|case|specimen|sample|container|lab|request|hospital|nhs|chi|pat|patient)(id|identifier|no|nr|num|number)"
    r"|(patient|slide|file|last|first|family|given|sur|full)?name|accession.*|.*barcode|case|patient|path|id"
)
_LIKE_A_NAME = re.compile(r"(pat|patient(s|en)?|last|first|family|given|sur|fore|full|nach|vor)?name|patient")
# Six digits or more, with a few letters. No date fits: neither 2026-03-02, 02-Mar-2026 nor 20260302.
_ID_CELL = re.compile(
    r"(?=(\D*\d){6})(?!\d\d?\W\w{1,3}\W\d\d|(19|20)\d\d(\W\d\d?\W\d\d?|[01]\d[0-3]\d(\d{4}|\d{6})?)(T|\b))"
    r"[^\W\d]{0,6}([ /_-]?\d++[^\W\d]{0,2}){1,4}([ /_-][^\W_]{1,4}){0,3}"
)
_NAME_CELL = re.compile(r"[A-ZÀ-Þ][^\d,^]{1,30}(, ?|\^)[A-ZÀ-Þ][^\d,]{0,30}")
PERSON = "person "  # before one word of a name, which counts only with a capital
NAMES_THAT_ARE_WORDS = frozenset(
    "april august best black block blue brown case day early field glass good gray green grey gross hall head june "  # noqa: SIM905
    "lab large light little long low march mark may new not pass patient pink read red see sharp short small test the "
    "unknown ward white will young".split()
)
_ROWS_TRIED = 1000
_TCGA = re.compile(r"TCGA-[0-9A-Z]{2}-[0-9A-Z]{4}(?![0-9A-Za-z])")


def tcga_patient(slide_id: str) -> str | None:
    match = _TCGA.match(slide_id)
    return match[0] if match else None


def identifies(column: str) -> bool:
    """Tell a column whose header says that it names slides or patients."""
    return column_key(column) in LIKE_A_PATIENT or bool(_LIKE_AN_ID.fullmatch(column_key(column)))


def identifiers_in(table: Table, mapped: Iterable[str] = ()) -> set[str]:
    """Return what names a slide or a patient in any row, whether or not the study uses that row."""
    named = {at for column in (*mapped, *filter(identifies, table.header)) for at in table.places(column)}
    tried = table.rows[:: len(table.rows) // _ROWS_TRIED + 1]
    found: set[str] = set()
    for at, header in enumerate(table.header):
        sample = _filled(tried, at)
        of_persons = _LIKE_A_NAME.fullmatch(column_key(header)) or _are_mostly(_NAME_CELL, sample)
        if of_persons or at in named or _are_mostly(_ID_CELL, sample):
            cells = set(_filled(table.rows, at))
            found |= cells
            if of_persons:
                found.update(*(names_of_person(cell) for cell in cells if not re.search(r"\d", cell)))
    return found


def names_of_person(cell: str) -> set[str]:
    """Return what to learn from "Smith, Anna": the name in both orders, and each of its words."""
    words = re.findall(r"[^\W_]+", cell)
    alone = [word for word in words if len(word) > 2 and folded(word) not in NAMES_THAT_ARE_WORDS]
    return {" ".join(words), " ".join(words[1:] + words[:1]), *(PERSON + word for word in alone)}


def _filled(rows: Iterable[TableRow], at: int) -> list[str]:
    return [row.cells[at] for row in rows if at < len(row.cells) and row.cells[at]]


def _are_mostly(form: re.Pattern[str], cells: list[str]) -> bool:
    """Serial numbers and codes have the form of an id too, but a few of them fill a whole column."""
    distinct = set(cells)
    is_varied = len(distinct) > max(2, min(MAX_SCANNERS, len(cells) / 4))
    return is_varied and sum(bool(form.fullmatch(cell[:80])) for cell in distinct) >= 0.8 * len(distinct)


class PatientIds:
    """Each slide's patient: by patient_id, case_id, its TCGA barcode, the archive, or the accession that labels it."""

    def __init__(self) -> None:
        self._stated: dict[str, dict[str, tuple[str, Table, TableRow]]] = {column: {} for column in PATIENT_COLUMNS}
        self.archived: dict[str, str] = {}  # as routine.csv and selection.csv have them
        self.accessions: dict[str, str] = {}
        self.seen: set[str] = set()  # every identifier in the tables, to be withheld
        self._unread: list[tuple[Path, str]] = []

    def note(self, slide_id: str, table: Table, row: TableRow) -> None:
        for column, stated in self._stated.items():
            if patient := table.text(row, column):
                known, other_table, other_row = stated.setdefault(slide_id, (patient, table, row))
                if known != patient:
                    where = other_table.place(other_row)
                    cause = f'"{slide_id}" belongs to the patient "{patient}" here, and to "{known}" in {where}.'
                    raise InputError(table.place(row), cause, "Correct the one that is wrong.")
                return

    def look_for_column(self, table: Table) -> None:
        """Slides of one patient that count as independent narrow every bound, so a near miss is pointed out."""
        self.seen |= identifiers_in(table, ["patient_id"])
        near = [name for name in table.header if column_key(name) in (*LIKE_A_PATIENT, "case")]
        if near and not table.has("patient_id"):
            self._unread.append((table.path, near[0]))

    def names(self, slide_id: str) -> list[str]:
        """Return what the slide's patient is known by, the surest first."""
        stated = [found[slide_id][0] for found in self._stated.values() if slide_id in found]
        others = (tcga_patient(slide_id), self.archived.get(slide_id), self.accessions.get(slide_id))
        return [*stated, *filter(None, others)]

    def of(self, slide_ids: Iterable[str], source: Path, problems: Problems) -> dict[str, str]:
        """Return each slide's patient. A slide with none is its own."""
        names = {key: self.names(key) for key in slide_ids}
        patients = {key: next(iter(known), key) for key, known in names.items()}
        sure = {key for key in names if key in self._stated["patient_id"] or tcga_patient(key)}
        for path, column in self._unread if len(sure) < len(names) else ():
            cause = f'The column "{column}" is not read, so it does not group slides by patient.'
            fix = 'If it identifies the patient, call it "patient_id", or name it under "labels" in study.yaml.'
            problems.warn(path, cause, fix)
        unstated = [key for key, known in names.items() if not known]
        if any(self._stated.values()) and unstated:
            cause = f"No patient_id is given for {counted(len(unstated), 'slide')}: {quoted(unstated)}."
            problems.warn(source, cause, "Fill it in. Until then each of them counts as a patient of its own.")
        for name, count in Counter(patients.values()).items():
            if count > 1 and (no_result(name) or SHORTENED.fullmatch(name)):
                cause = f'{count:,} slides have the patient_id "{name}", so they count as one patient.'
                problems.warn(source, cause, "Write each id in full, as text, or leave the cell empty.")
        stated = sorted({found[key][0] for found in self._stated.values() for key in found} & set(patients.values()))
        lookalikes = Lookalikes(stated)
        twins = [(name, other) for name in stated if (other := lookalikes.of(name)) and other < name]
        for name, other in twins[:5]:
            cause = f"Two patients may be one: {difference(name, other)}"
            problems.warn(source, cause, "If they are, write the patient_id the same way in every row.")
        return patients
