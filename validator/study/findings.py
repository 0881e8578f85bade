"""findings.csv, as the review page saves it or a spreadsheet saves it again. It adds to the findings of study.yaml."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from validator.errors import InputError
from validator.study.config import Finding
from validator.study.folders import Layout
from validator.study.model import Study
from validator.study.names import Lookalikes, difference, loose
from validator.study.problems import Problems
from validator.study.pseudonyms import PSEUDONYM, SECRET, pseudonyms_of
from validator.study.tables import Table, read_table
from validator.wording import quoted, shown_as_text
from validator.yamlfile import checked

_KEYS = ("slide_id", "case", "pseudonym", "id")
_NAMES = ("findings.csv", "findings.tsv", "findings.xlsx")
_PLACEHOLDER = re.compile(r"[\W_0]*|#[\w/]+[!?]?|n/?a|nan|null|pending|tbd|to ?do", re.IGNORECASE)
_SECOND_DOWNLOAD = re.compile(r"findings ?(\(\d+\)|-\d+)\.csv", re.IGNORECASE)


class SavedFinding(Finding):
    """One from findings.csv, which the review page can change."""


def findings_file(layout: Layout, problems: Problems) -> Path | None:
    for path in layout.children:
        if _SECOND_DOWNLOAD.fullmatch(path.name):
            fix = "Keep the newest, which holds the earlier findings too, and name it findings.csv."
            raise InputError(path, "A browser gave it this name, under which it is not read.", fix)
    named = [path for path in layout.children if path.name.lower().startswith("findings.")]
    if any(path.name.lower() in _NAMES for path in named):
        return layout.file("findings")
    for path in named:  # a laboratory's own findings.docx is no reason to stop
        problems.warn(path, "It is not read.", "If it holds the review's findings, save it as findings.csv.")
    return None


def with_findings(study: Study, path: Path | None, private: Path | None, problems: Problems) -> Study:
    """Return the study with the findings of both files, by slide id. `private` holds the secret of the pseudonyms."""
    if not path and not study.config.findings:
        return study
    cases = _Cases(study, private)
    every: dict[str, list[Finding]] = defaultdict(list)
    for key, own in study.config.findings.items():
        if key in cases.ids or PSEUDONYM.fullmatch(key):
            with problems.collecting():
                every[cases.named([key], f"{study.tables['study.yaml']}, findings")] += own
    for slide_id, finding in _rows(read_table(path, ("finding",)), cases, problems) if path else ():
        if finding not in every[slide_id]:
            every[slide_id].append(finding)
    if path:
        problems.show_code_page(path)
    said = {case: tuple(one for one in own if not _PLACEHOLDER.fullmatch(one.text)) for case, own in every.items()}
    if blank := [case for case in every if len(said[case]) < len(every[case])]:
        cause = f"The finding for {quoted(blank)} is only a placeholder, so it is not used."
        problems.warn(path or study.tables["study.yaml"], cause, "Write what you found in words.")
    config = study.config.model_copy(update={"findings": {case: own for case, own in said.items() if own}})
    return replace(study, config=config)


class _Cases:
    def __init__(self, study: Study, private: Path | None) -> None:
        self.ids = set(study.slide_ids)
        self.lookalikes = Lookalikes(self.ids)
        self.by_pseudonym: dict[str, str] = {}
        if private and (private / SECRET).is_file():
            names = pseudonyms_of(study, private)
            self.by_pseudonym = {names[slide_id].lower(): slide_id for slide_id in study.slide_ids}

    def named(self, keys: list[str], place: str) -> str:
        """Return the case that an id, a pseudonym or both name. The pseudonym mends an id that Excel changed."""
        by_id = {key for key in keys if key in self.ids}
        by_pseudonym = {self.by_pseudonym[key.lower()] for key in keys if key.lower() in self.by_pseudonym}
        found = by_pseudonym | {key for key in by_id if loose(key) not in map(loose, by_pseudonym)}
        if len(found) > 1:
            raise InputError(place, "Its slide id and its pseudonym name different cases.", "Correct or clear one.")
        if found:
            return found.pop()
        if not keys:
            raise InputError(place, "It names no case.", "Give the slide id, or the pseudonym, under slide_id.")
        if PSEUDONYM.fullmatch(keys[0]):
            fix = "Use the slide id, or the --out of the run that gave this pseudonym."
            raise InputError(place, f'No case of this study has the pseudonym "{keys[0]}".', fix)
        meant = self.lookalikes.of(keys[0])
        fix = difference(keys[0], meant) if meant else "Correct the id, or delete the row."
        raise InputError(place, f'"{keys[0][:80]}" is not a case of this study.', fix)


def _rows(table: Table, cases: _Cases, problems: Problems) -> Iterator[tuple[str, Finding]]:
    for row in table.rows:
        cells = {column: _as_typed(table.text(row, column)) for column in (*_KEYS, "kind", "cause", "finding")}
        with problems.collecting():
            slide_id = cases.named([cells[key] for key in _KEYS if cells[key]], table.place(row))
            if cells["finding"] in ("#NAME?", "#VALUE!"):
                fix = "Type the finding again, without a leading =, + or -."
                raise InputError(table.place(row), "A spreadsheet took its finding for a formula.", fix)
            if cells["finding"]:
                given = {"kind": cells["kind"] or None, "cause": cells["cause"] or None, "text": cells["finding"]}
                yield slide_id, checked(SavedFinding, given, table.place(row))
            elif cells["cause"]:
                problems.warn(table.place(row), "It has a cause and no finding, so it is not used.", "Add the finding.")


def _as_typed(cell: str) -> str:
    """Take off the apostrophe that keeps a spreadsheet from running the text."""
    bare = cell.lstrip("'")
    return cell[1:] if bare != cell and shown_as_text(bare) != bare else cell
