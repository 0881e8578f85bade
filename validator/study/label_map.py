"""`labels` in study.yaml: which file holds the labels and how to read it, so that an export is never edited."""

from pathlib import PurePosixPath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from validator.study.names import tidy
from validator.yamlfile import Strict

Cell = Annotated[str, Field(max_length=500), AfterValidator(tidy)]
Header = Annotated[Cell, Field(min_length=1)]


class ColumnMap(Strict):
    """Where one task's labels are, and what they mean."""

    column: Header | None = None
    where: dict[Header, Cell] = {}  # only the rows with these cells, for an export with a row for each test
    values: dict[Cell, Cell | None] = {}
    positive_from: float | None = Field(None, ge=0)

    @field_validator("positive_from", mode="before")
    @classmethod
    def _as_typed(cls, cutoff: Any) -> Any:
        return cutoff.replace(",", ".").removesuffix("%").strip() if isinstance(cutoff, str) else cutoff


class LabelMap(Strict):
    file: Header | None = None
    sheet: Header | None = None
    id: tuple[Header, ...] = Field((), max_length=8)
    patient: Header | None = None
    columns: dict[Header, ColumnMap] = {}
    to_settle: tuple[str, ...] = ()  # what `init` could not decide

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {"file": given} if isinstance(given, str) else given
        given = {key: value for key, value in given.items() if value not in (None, "")}
        given |= {key: [given[key]] for key in ("id", "to_settle") if isinstance(given.get(key), str)}
        if isinstance(columns := given.get("columns"), dict):
            given["columns"] = {name: {"column": one} if isinstance(one, str) else one for name, one in columns.items()}
        return given

    @field_validator("file")
    @classmethod
    def _in_the_folder(cls, file: str | None) -> str | None:
        path = PurePosixPath((file or "").replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise ValueError("Put the file into the data folder, and give its path from there")
        return file and str(path)

    @model_validator(mode="after")
    def _settled(self) -> Self:
        if self.to_settle:
            raise ValueError(f'A question is still open: {self.to_settle[0]} Answer it, then delete "to_settle"')
        return self
