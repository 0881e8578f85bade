"""A cell of a table as one of a task's classes."""

import math
import re

from validator.profile import Task
from validator.study.model import LEFT_OUT
from validator.study.names import folded
from validator.study.tables import NO_VALUE

UNLABELLED = NO_VALUE | {"unknown", "equivocal"}
_NO_RESULT = re.compile(
    r"[\[(<]?(not (yet )?(applicable|assess(ed|able)|available|determined|done|evalua(ted|ble)|known|performed|recorded"
    r"|reported|stated|tested)|(cannot|can't) be (assessed|determined)|indeterminate|inconclusive|undetermined"
    r"|uninterpretable|unknown|equivocal|borderline|pending|missing|insufficient( tissue| tumou?r)?|discrepancy"
    r"|no (result|data)|performed but not available|unlabell?ed|null|n\.?[ad]\.?|n/[ad]|gx|'?--)[\])>]?"
)
DASHES = frozenset("-−–")
_NEGATIVE = r"(?:n[eé]gati(?:ve?|f|v[oat]|ef)|neg)\.?"
_POSITIVE = r"(?:positi(?:ve?|f|v[oat]|ef)|pos)\.?"
_POLES = (
    re.compile(rf"{_NEGATIVE}|-ve|0([.,]0+)?|no?|false|[-−–]"),
    re.compile(rf"{_POSITIVE}|\+ve|1([.,]0+)?|y(es)?|true|\+"),
)
# A result and then its measurement, as in "Positive (95%)".
_DETAILED = re.compile(rf"({_NEGATIVE}|{_POSITIVE}|equivocal)(?=\W.*\d)(?:[^\w?]|\d|score|allred|ihc)+")
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5"}
_GRADE = re.compile(r"(?:g|grade)?\s*(?:0*([0-9]+?)(?:[.,]0+)?(?:e\+?0+)?|(i{1,3}|iv|v))")
_IHC = re.compile(r"(?:(?:ihc|score)\W*)*([0-3])(?:[.,]0+)? ?(\+?)")
_NUMBER = r"(\d{1,9}(?:[.,]\d{1,20})?(?:e[-+]\d\d)?)"
_AMOUNT = re.compile(
    rf"(?:(?:{_NEGATIVE}|{_POSITIVE})[ (,:;]*)?(?:~|ca\.?|approx\.?)? ?([<>]=?|[≤≥])? ?{_NUMBER} ?%?"
    rf"(?: ?(?:-|–|to) ?{_NUMBER} ?%?)?\)?"
)


class Classes:
    """Reads cells as one task's classes, as people write them: "Positive", "pos", "+"; "2.0", "II" or "G2"."""

    def __init__(self, task: Task) -> None:
        self.names = task.classes + task.left_out
        self._exact = {words(name): at if at < len(task.classes) else LEFT_OUT for at, name in enumerate(self.names)}
        grades = [_grade(name) for name in self._exact]
        distinct = len(set(grades)) == len(grades) and None not in grades
        self._grades = dict(zip(grades, self._exact.values(), strict=True)) if distinct else {}
        poles = [_polarity(words(name)) for name in task.classes]
        self.poles = {pole: at for at, pole in enumerate(poles)} if poles in ([False, True], [True, False]) else {}

    def read(self, cell: str) -> int | None:
        """Return the class's index, LEFT_OUT, or None for no label. Any other value is a KeyError."""
        text = words(cell)
        if text in self._exact:
            return self._exact[text]
        if self.poles and (detailed := _DETAILED.fullmatch(text[:200])):
            text = detailed[1]
        if no_result(text):
            return None
        pole = _polarity(text)
        return self.poles[pole] if pole in self.poles else self._grades[_grade(text[:40])]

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


def words(text: str) -> str:
    return " ".join(folded(text).replace("_", " ").split())


def no_result(cell: str) -> bool:
    return (text := words(cell)) in UNLABELLED or bool(_NO_RESULT.fullmatch(text))


def like_a_code(value: float) -> bool:
    """Tell a number such as -1, -9, 888 or 999, which may stand for no result."""
    return bool(re.fullmatch(r"-?([1-9])\1*", f"{value:g}"))


def like_a_day(value: float) -> bool:
    """Tell what a spreadsheet stores for a date from 1990 to 2099, which is also what it makes of "1-5"."""
    return value == int(value) and 32_874 <= value <= 73_050


def ihc_score(cell: str) -> tuple[int, bool] | None:
    """Return a score of 0 to 3, and whether it is written so that it can be nothing else, as "1+" is and "1" is not."""
    text = words(cell)
    if text in ("+", "++", "+++"):
        return len(text), False
    match = _IHC.fullmatch(text[:40])
    return (int(match[1]), bool(match[2]) or match[1] == "0" or not text[0].isdigit()) if match else None


def amount(cell: str) -> tuple[float, float] | None:
    """Return the least and the most that "95", "<1%", "10-19%" or "Positive (95%)" can be."""
    match = _AMOUNT.fullmatch(words(cell)[:200])
    if not match:
        return None
    first, last = (float(number.replace(",", ".")) for number in (match[2], match[3] or match[2]))
    if match[1]:
        return (first, math.inf) if match[1][0] in ">≥" else (0, math.nextafter(first, 0) if match[1] == "<" else first)
    return min(first, last), max(first, last)


def _grade(text: str) -> str | None:
    match = _GRADE.fullmatch(text)
    return (match[1] or _ROMAN[match[2]]) if match else None


def _polarity(text: str) -> bool | None:
    return next((bool(pole) for pole, spellings in enumerate(_POLES) if spellings.fullmatch(text)), None)
