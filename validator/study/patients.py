"""Which slides belong to one patient."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from validator.errors import InputError
from validator.study.classes import no_result
from validator.study.names import SHORTENED, Lookalikes, difference
from validator.study.problems import Problems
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
_TCGA = re.compile(r"TCGA-[0-9A-Z]{2}-[0-9A-Z]{4}(?![0-9A-Za-z])")


def tcga_patient(slide_id: str) -> str | None:
    match = _TCGA.match(slide_id)
    return match[0] if match else None


def identifies(column: str) -> bool:
    """Tell a column whose header says that it names slides or patients."""
    return column_key(column) in LIKE_A_PATIENT or bool(_LIKE_AN_ID.fullmatch(column_key(column)))


def identifiers_in(table: Table, mapped: Iterable[str] = ()) -> set[str]:
    """Return what names a slide or a patient in any row, whether or not the study uses that row."""
    found: set[str] = set()
    for column in {*mapped, *filter(identifies, table.header)}:
        for at in table.places(column):
            found.update(row.cells[at] for row in table.rows if at < len(row.cells))
    return found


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
