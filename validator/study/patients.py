"""Which slides belong to one patient. Any table may say so, and they must agree."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from validator.errors import InputError
from validator.study.classes import UNLABELLED
from validator.study.names import Lookalikes, difference
from validator.study.problems import Problems, counted, listed
from validator.study.tables import Row, Table, column_key

_SHORTENED = re.compile(r"\d([.,]\d+)?E\+\d+")  # what a spreadsheet makes of a long number
_LIKE_A_PATIENT = {"caseid", "case", "mrn", "pid", "subject", "subjectid", "patientno", "patientnumber"}


class Patients:
    def __init__(self) -> None:
        self._stated: dict[str, tuple[str, Table, Row]] = {}

    def note(self, slide_id: str, table: Table, row: Row) -> None:
        if patient := table.text(row, "patient_id"):
            known, other_table, other_row = self._stated.setdefault(slide_id, (patient, table, row))
            if known != patient:
                where = other_table.place(other_row)
                cause = f'"{slide_id}" belongs to the patient "{patient}" here, and to "{known}" in {where}.'
                raise InputError(table.place(row), cause, "Correct the one that is wrong.")

    def look_for_column(self, table: Table, problems: Problems) -> None:
        """Slides of one patient that count as independent narrow every bound, so a near miss is pointed out."""
        near = [name for name in table.header if column_key(name) in _LIKE_A_PATIENT]
        if near and not table.has("patient_id"):
            cause = f'The column "{near[0]}" is not read, so it does not group slides by patient.'
            problems.warn(table.path, cause, 'If it identifies the patient, call it "patient_id".')

    def of(self, slide_ids: Iterable[str], source: Path, problems: Problems) -> dict[str, str]:
        """Return each slide's patient. A slide with none is its own."""
        patients = {key: self._stated[key][0] if key in self._stated else key for key in slide_ids}
        unstated = [key for key in patients if key not in self._stated]
        if self._stated and unstated:
            cause = f"No patient_id is given for {counted(len(unstated), 'slide')}: {listed(unstated)}."
            problems.warn(source, cause, "Fill it in. Until then each of them counts as a patient of its own.")
        for name, count in Counter(patients.values()).items():
            if count > 1 and (name.casefold() in UNLABELLED or _SHORTENED.fullmatch(name)):
                cause = f'{count:,} slides have the patient_id "{name}", so they count as one patient.'
                problems.warn(source, cause, "Write each id in full, as text, or leave the cell empty.")
        stated = sorted({patient for patient, _, _ in self._stated.values()})
        lookalikes = Lookalikes(stated)
        twins = [(name, other) for name in stated if (other := lookalikes.of(name)) and other < name]
        for name, other in twins[:5]:
            cause = f"Two patients may be one: {difference(name, other)}"
            problems.warn(source, cause, "If they are, write the patient_id the same way in every row.")
        return patients
