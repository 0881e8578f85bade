"""What can be wrong with a user's input. A failed criterion is a result, not an error."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


class ValidatorError(Exception):
    """The base of every error that the product raises on purpose."""


class InputError(ValidatorError):
    """Bad input or usage: `source` names the file (and row or key), `cause` what is wrong, `fix` what to do."""

    def __init__(self, source: str | Path, cause: str, fix: str) -> None:
        super().__init__(str(source), cause, fix)
        self.source = str(source)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}\nfix:   {self.fix}"


class ScanError(InputError):
    """One slide or feature file cannot be used. It is excluded and listed, and the run goes on.

    `cause` is printed in the report, so it never holds a file name, a slide id or text taken from the file.
    """


@dataclass(frozen=True)
class Problem:
    """One finding of `check` or `extract`. It is shown to the operator alone, so it may name files and ids.

    An `error` stops a run, an `excluded` scan is left out and listed, and a `warning` changes nothing.
    """

    file: str
    scanner: str | None
    reason: str
    fix: str
    severity: Literal["error", "excluded", "warning"]

    @classmethod
    def from_error(cls, error: InputError, scanner: str | None = None) -> "Problem":
        severity: Literal["error", "excluded"] = "excluded" if isinstance(error, ScanError) else "error"
        return cls(error.source, scanner, error.cause, error.fix, severity)

    def as_error(self) -> InputError:
        return InputError(self.file, self.reason, self.fix)
