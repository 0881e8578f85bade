"""Which columns of an export are a product's outputs, and the tasks of a profile for them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from validator.study.classes import no_result, words
from validator.study.tables import NO_VALUE, Table
from validator.wording import quoted

_PROBABILITY = r"likelihood|probab|confidence|score|suspicion|risk"
_RESULT = rf"{_PROBABILITY}|grade|gleason|isup|result|call|diagnos|finding|class|length|tumou?r|%|percent|\bmm\b"
_ABOUT_THE_SCAN = r"time|date|duration|version|size|operator|user|focus|quality|rack|status|comment"
_FAILED = r"fail|reject|error|invalid|\bqc\b|unreadable"
_NUMBER = re.compile(r"([-+]?\d*[.,]?\d+(?:e[-+]?\d+)?) ?(%?)", re.IGNORECASE)
_MOST_CLASSES = 10
_NEARLY_ALL = 0.95

_HEAD = """\
# A draft, from the export's columns. Check it, fill in what is marked with "#", and give it as --profile.
# A task has the same name here and under "columns" in study.yaml.
name: our-product
extends: scores-only
"""
_LIMIT = """\
    # criteria:  # No limit suits every unit, so write your own.
    #   limits_of_agreement: {min: -1, max: 1, origin: laboratory, rationale: ""}
"""


@dataclass
class Outputs:
    columns: dict[str, Any] = field(default_factory=dict)  # as study.yaml has them, by task
    tasks: dict[str, dict[str, Any]] = field(default_factory=dict)  # as a profile has them
    failed: list[str] = field(default_factory=list)
    in_percent: bool = False

    def profile_yaml(self) -> str:
        text = _HEAD + ("scores: {range: [0, 100]}\n" if self.in_percent else "") + "tasks:\n"
        for name, task in self.tasks.items():
            text += f"  {name}:\n"
            text += "".join(f"    {key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in task.items())
            text += "    # per_patient: highest  # each, highest, mean or sum, where a patient has several slides\n"
            text += _LIMIT if task.get("kind") == "quantity" else ""
        return text


class _Column:
    def __init__(self, table: Table, header: str) -> None:
        self.header = header
        self.cells = ["" if words(cell) in NO_VALUE else cell for cell in table.cells(header)]
        distinct = set(self.cells) - {""}
        self.numbers = {cell: number for cell in distinct if (number := _number(cell)) is not None}
        self.words = sorted(distinct - self.numbers.keys())
        self.is_measured = len(self.numbers) > _MOST_CLASSES and len(self.numbers) > len(self.words)
        self.failed = [word for word in self.words if self.is_measured or re.search(_FAILED, words(word))]
        self.classes = sorted(self.numbers, key=self.numbers.__getitem__)
        self.classes += [word for word in self.words if word not in self.failed and not no_result(word)]

    @cached_property
    def graded(self) -> set[str]:
        """The values with a number other than zero in them, unlike "Benign" or 0."""
        return {name for name in self.classes if re.search("[1-9]", name)}

    @property
    def is_probability(self) -> bool:
        highest = 100 if re.search(_PROBABILITY, words(self.header)) else 1
        return self.is_measured and all(0 <= number <= highest for number in self.numbers.values())

    def differs_between_scans(self, slide_ids: Sequence[str]) -> bool:
        return len(set(zip(slide_ids, self.cells, strict=True))) > len(set(slide_ids))

    def is_above(self, marks: Sequence[bool | None]) -> bool:
        """Tell whether the marked rows are those with the highest values here, nearly without exception."""
        pairs = zip(self.cells, marks, strict=True)
        ranked = sorted((self.numbers[cell], mark) for cell, mark in pairs if cell in self.numbers and mark is not None)
        count = sum(mark for _, mark in ranked)
        return 0 < count < len(ranked) * _NEARLY_ALL and sum(mark for _, mark in ranked[-count:]) >= _NEARLY_ALL * count


def _number(cell: str) -> float | None:
    match = _NUMBER.fullmatch(cell)
    return float(match[1].replace(",", ".")) / (100 if match[2] else 1) if match else None


def draft_outputs(table: Table, headers: Sequence[str], slide_ids: Sequence[str], questions: list[str]) -> Outputs:
    """An output is named like one, or differs between the scans of a slide."""
    columns = [_Column(table, name) for name in headers if not re.search(_ABOUT_THE_SCAN, words(name))]
    columns = [one for one in columns if re.search(_RESULT, words(one.header)) or one.differs_between_scans(slide_ids)]
    outputs = Outputs()
    scores = {_add_score(outputs, one, questions): one for one in columns if one.is_probability}
    for column in columns:
        if column.is_measured and not column.is_probability:
            _add_quantity(outputs, column, scores, questions)
        elif not column.is_measured and 2 <= len(column.classes) <= _MOST_CLASSES:
            _add_calls(outputs, column, scores, questions)
        outputs.failed += [word[:80] for word in column.failed[:20] if word[:80] not in outputs.failed]
    if outputs.failed:
        questions.append(
            f'Does each of {quoted(outputs.failed)} mean that there is no result? They are under "failed".'
        )
    if not outputs.columns:
        questions.append('Which columns hold the results? Name each under "columns", and its task in profile.yaml.')
    return outputs


def _add(outputs: Outputs, column: _Column, mapping: Any, task: dict[str, Any]) -> str:
    plain = re.sub(r"[^a-z0-9]+", "_", re.sub(r"\(.*\)", "", column.header.lower())).strip("_0123456789")[:30] or "task"
    name = f"{plain}_{len(outputs.tasks) + 1}" if plain in outputs.tasks else plain
    outputs.columns[name], outputs.tasks[name] = mapping, task
    return name


def _add_score(outputs: Outputs, column: _Column, questions: list[str]) -> str:
    outputs.in_percent |= max(column.numbers.values()) > 1
    questions.append(f'From which "{column.header}" does the product call a slide positive? State it as "threshold".')
    return _add(outputs, column, column.header, {"classes": ["negative", "positive"]})


def _only_if(column: _Column, scores: dict[str, _Column]) -> dict[str, str]:
    """An output that is blank or zero wherever a score is low exists only for that score's positive slides."""
    present = column.graded or set(column.classes)
    given = [None if cell in column.failed else cell in present for cell in column.cells]
    return next(({"only_if": name} for name, score in scores.items() if score.is_above(given)), {})


def _add_quantity(outputs: Outputs, column: _Column, scores: dict[str, _Column], questions: list[str]) -> None:
    unit = re.search(r"(?<=[(\[])[^)\]]{1,12}(?=[)\]])|%|(?<![a-z])[mµc]m2?\b", column.header)
    task = {"kind": "quantity", "unit": unit[0] if unit else "", **_only_if(column, scores)}
    _add(outputs, column, column.header, task)
    questions.append(f'By how much may "{column.header}" differ between scanners? Write its criteria in profile.yaml.')


def _add_calls(outputs: Outputs, column: _Column, scores: dict[str, _Column], questions: list[str]) -> None:
    classes, mapping = column.classes, dict[str, Any](call=column.header)
    for name, score in scores.items() if len(classes) == 2 else ():
        for negative, positive in (classes, classes[::-1]):
            if score.is_above([cell == positive if cell in classes else None for cell in column.cells]):
                outputs.columns[name] = {"score": score.header, "call": column.header}
                outputs.tasks[name]["classes"] = [negative, positive]
                return
    only_if = _only_if(column, scores)
    ungraded = [name for name in classes if only_if and column.graded and name not in column.graded]
    if ungraded:
        mapping["values"] = dict.fromkeys(ungraded)
    task: dict[str, Any] = {"classes": [name for name in classes if name not in ungraded]}
    if len(task["classes"]) > 2 and all(re.search(r"\d", name) for name in task["classes"]):
        task["ordered"] = True
    _add(outputs, column, mapping, task | only_if)
    questions.append(f'Is "{column.header}" an output of the product, with no class but {quoted(task["classes"], 10)}?')
