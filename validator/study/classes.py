"""The ways in which people write a class: "Positive", "pos", "+", and grades as "2.0", "II" or "G2"."""

import re

from validator.profile import Task
from validator.study.model import LEFT_OUT
from validator.study.names import folded
from validator.study.tables import NO_VALUE

UNLABELLED = NO_VALUE | {"unknown", "equivocal"}
DASHES = frozenset("-−–")
_POLARITY = {
    **dict.fromkeys(("negative", "neg", "-ve", "0", "no", "n", "false", *DASHES), False),
    **dict.fromkeys(("positive", "pos", "+ve", "1", "yes", "y", "true", "+"), True),
}
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5"}
_GRADE = re.compile(r"(?:g|grade)?\s*(?:0*([0-9]+?)(?:[.,]0+)?(?:e\+?0+)?|(i{1,3}|iv|v))")


def _words(text: str) -> str:
    return " ".join(folded(text).replace("_", " ").split())


def _grade(text: str) -> str | None:
    match = _GRADE.fullmatch(text)
    return (match[1] or _ROMAN[match[2]]) if match else None


def _polarity(text: str) -> bool | None:
    return _POLARITY.get(re.sub(r"^([01])[.,]0+$", r"\1", text))


class Classes:
    """Reads cells as the classes of one task."""

    def __init__(self, task: Task) -> None:
        self.names = task.classes + task.left_out
        self._exact = {_words(name): at if at < len(task.classes) else LEFT_OUT for at, name in enumerate(self.names)}
        grades = [_grade(name) for name in self._exact]
        distinct = len(set(grades)) == len(grades) and None not in grades
        self._grades = dict(zip(grades, self._exact.values(), strict=True)) if distinct else {}
        poles = [_polarity(_words(name)) for name in task.classes]
        self._poles = {pole: at for at, pole in enumerate(poles)} if poles in ([False, True], [True, False]) else {}

    def read(self, cell: str) -> int | None:
        """Return the class's index, LEFT_OUT, or None for no label. Any other value is a KeyError."""
        text = _words(cell)
        if text in self._exact:
            return self._exact[text]
        if text in UNLABELLED:
            return None
        pole = _polarity(text)
        return self._poles[pole] if pole in self._poles else self._grades[_grade(text[:40])]

    def fit(self, cell: str) -> bool:
        try:
            self.read(cell)
        except KeyError:
            return False
        return True

    @property
    def advice(self) -> str:
        *others, last = sorted(self.names)
        return f"Write {', '.join(others)} or {last}, or leave the cell empty."
