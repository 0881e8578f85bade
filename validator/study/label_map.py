"""The mappings of study.yaml: which file holds labels or scores and how to read it, so that no export is edited."""

from functools import cached_property
from pathlib import PurePosixPath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from validator.study.names import tidy
from validator.yamlfile import Strict

Cell = Annotated[str, Field(max_length=500), AfterValidator(tidy)]
Header = Annotated[Cell, Field(min_length=1)]
ONE_OR_MORE = BeforeValidator(lambda given: (given,) if isinstance(given, str) else given)


def _in_the_folder(file: str) -> str:
    path = PurePosixPath(file.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise ValueError("Put the file into the data folder, and give its path from there")
    return str(path)


File = Annotated[Header, AfterValidator(_in_the_folder)]


class ColumnMap(Strict):
    """Where one task's labels are, and what they mean."""

    column: Header | None = None
    where: dict[Header, Cell] = {}  # only the rows with these cells, for an export with a row for each test
    values: dict[Cell, Cell | None] = {}
    positive_from: float | None = Field(None, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"column": given} if isinstance(given, str) else given

    @field_validator("positive_from", mode="before")
    @classmethod
    def _as_typed(cls, cutoff: Any) -> Any:
        return cutoff.replace(",", ".").removesuffix("%").strip() if isinstance(cutoff, str) else cutoff


class ResultMap(Strict):
    """Where a product's results for one task are."""

    score: Header | None = None
    call: Header | None = None
    scores: dict[Header, Header] = {}  # the column of each class
    where: dict[Header, Cell] = {}  # only the rows with these cells, for an export with a row for each output
    values: dict[Cell, Cell | None] = {}

    @cached_property
    def sources(self) -> dict[str, str]:
        """The export's columns, by their names in scores.csv."""
        named = {"score": self.score, "call": self.call} | {f"score_{key}": one for key, one in self.scores.items()}
        return {column: header for column, header in named.items() if header}

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"score": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _names_a_column(self) -> Self:
        if not (self.score or self.call or self.scores):
            raise ValueError('Name its column as "score" or "call", or one for each class under "scores"')
        return self


class _TableMap(Strict):
    sheet: Header | None = None
    patient: Header | None = None
    to_settle: Annotated[tuple[str, ...], ONE_OR_MORE] = ()  # what `init` could not decide

    @model_validator(mode="before")
    @classmethod
    def _file_alone(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {"file": given} if isinstance(given, str) else given
        return {key: value for key, value in given.items() if value not in (None, "")}

    @model_validator(mode="after")
    def _settled(self) -> Self:
        if self.to_settle:
            raise ValueError(f'A question is still open: {self.to_settle[0]} Answer it, then delete "to_settle"')
        return self


class LabelMap(_TableMap):
    file: File | None = None
    id: Annotated[tuple[Header, ...], ONE_OR_MORE] = Field((), max_length=8)
    columns: dict[Header, ColumnMap] = {}


class ExportMap(_TableMap):
    """`scores` and `routine`. Without `columns`, the results are in the columns that scores.csv has."""

    file: Annotated[tuple[File, ...] | dict[Header, File], ONE_OR_MORE] = ()  # or one for each scanner
    id: Annotated[tuple[Header, ...], ONE_OR_MORE] = Field(("slide_id",), min_length=1, max_length=8)
    scanner: Header | None = None
    date: Header | None = None
    columns: dict[Header, ResultMap] = {}
    failed: Annotated[tuple[Header, ...], ONE_OR_MORE] = ()  # what a cell says where the product gave no result

    @property
    def headers(self) -> list[str]:
        """Every column that it names."""
        results = [column for one in self.columns.values() for column in (*one.sources.values(), *one.where)]
        return [*self.id, *filter(None, (self.scanner, self.patient, self.date)), *results]

    @model_validator(mode="after")
    def _each_file_once(self) -> Self:
        files = list(self.file.values() if isinstance(self.file, dict) else self.file)
        if len(set(files)) < len(files):
            raise ValueError("A file is named twice")
        if isinstance(self.file, dict) and self.scanner:
            raise ValueError('Give one file for each scanner, or name a column as "scanner", but not both')
        return self
