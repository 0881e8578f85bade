"""study.yaml: what the laboratory declares. Dates, serial numbers and versions stay as they were typed."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from validator.results.site import StudyRecord
from validator.results.verdict import Sampling
from validator.study.label_map import ONE_OR_MORE, ExportMap, LabelMap
from validator.study.names import tidy
from validator.study.problems import Problems
from validator.yamlfile import Strict, checked, read_yaml

MPP_RANGE = (0.05, 20.0)

Name = Annotated[str, AfterValidator(tidy)]
Text = Annotated[str, Field(max_length=5000), AfterValidator(tidy)]
Names = Annotated[tuple[Name, ...], ONE_OR_MORE]


Number = Annotated[float, BeforeValidator(lambda typed: typed.replace(",", ".") if isinstance(typed, str) else typed)]


def _as_keyword(typed: Any) -> Any:
    return "_".join(typed.casefold().replace("-", " ").split()) if isinstance(typed, str) else typed


AS_TYPED = BeforeValidator(_as_keyword)  # "Wrong device" is the keyword wrong_device


def _joined(lines: Any) -> Any:
    return "; ".join(map(str, lines)) if isinstance(lines, list) else lines


def _without_blanks(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, "")}


class Site(Strict):
    name: Text | None = None
    address: Text | None = None

    @field_validator("address", mode="before")
    @classmethod
    def _lines(cls, address: Any) -> Any:
        return ", ".join(map(str, address)) if isinstance(address, list) else address


class ScannerConfig(Strict):
    make: Text | None = None
    model: Text | None = None
    serial: Text | None = None
    software: Text | None = None
    settings: Text | None = None
    last_service: Text | None = None
    scanned: Annotated[Text, BeforeValidator(_joined)] | None = None
    same_device: Text | None = None  # why it has another scanner's serial number
    repeat_of: Name | None = None
    mpp: Number | None = Field(None, ge=MPP_RANGE[0], le=MPP_RANGE[1])
    correction: Names = ()

    @property
    def declared(self) -> dict[str, str]:
        """What the report prints as the laboratory's own description of this scanner."""
        return self.model_dump(exclude={"repeat_of", "mpp", "correction"}, exclude_none=True)


class Finding(Strict):
    """What the review of a case found. With no kind it is a note, which settles no flag."""

    kind: Annotated[Literal["swap", "wrong_device", "duplicate", "reversal"] | None, AS_TYPED] = None
    cause: Text | None = None
    text: Text

    @field_validator("text")
    @classmethod
    def _says_something(cls, text: str) -> str:
        if not text:
            raise ValueError("Write what you found in words, which the report prints")
        return text

    def __str__(self) -> str:
        kind = self.kind and self.kind.replace("_", " ").capitalize()
        return ": ".join(filter(None, (kind, self.cause, self.text)))


class Event(Strict):
    """What `qc` marks on its charts. A baseline starts them anew; a replacement ends `control` and starts `by`."""

    date: Text
    kind: Annotated[Literal["service", "firmware", "other", "baseline", "replacement"], AS_TYPED]
    reason: Annotated[Text, Field(min_length=1)]
    scanner: Name | None = None  # all of them, if absent
    control: Name | None = None
    by: Name | None = None

    @model_validator(mode="after")
    def _names_its_control(self) -> Self:
        if (self.kind == "replacement") != bool(self.control) or (self.by and not self.control):
            raise ValueError('A replacement names the old slide as "control", and no other kind names a slide')
        return self


class StudyConfig(Strict):
    site: Site = Site()
    operator: Text | None = None
    reason: Text | None = None
    study_type: Text | None = None
    intended_use: Text | None = None
    case_selection: Text | None = None
    label_source: Text | None = None
    reference_reason: Text | None = None
    product: Text | None = None
    product_version: Text | None = None
    profile_approval: Text | None = None
    next_review: Text | None = None
    supersedes: Text | None = None
    generated: bool = False

    input: tuple[Literal["slides", "features", "scores"], ...] = ()  # one kind, or scans and then "scores"
    product_uses_encoder: bool = False  # beside own scores, the encoder is otherwise a stand-in
    encoder: Name | None = None
    reference: Name | None = None
    head: Names = ()
    scanners: dict[Name, ScannerConfig] = {}
    exclusions: dict[Name, Text] = {}
    findings: dict[Name, tuple[Finding, ...]] = {}
    sampling: Annotated[Sampling | None, AS_TYPED] = None
    labels: LabelMap = LabelMap()
    training_labels: LabelMap = LabelMap()
    scores: ExportMap = ExportMap()
    routine: ExportMap = ExportMap()
    events: tuple[Event, ...] = ()
    maintains: Text | None = None
    verifies: Text | None = None
    threshold: Number | dict[Name, Number] | None = None  # on the scale of the scores; for every task, or by task
    scan_days: int | None = Field(None, ge=1, le=3660)
    subgroups: Names = ()
    separate_patients: bool = False  # the scanners serve different patients, so their routine scores are not compared

    @field_validator("site", mode="before")
    @classmethod
    def _name_alone(cls, site: Any) -> Any:
        return {"name": site} if isinstance(site, str) else site

    @field_validator("input", mode="before")
    @classmethod
    def _one_kind_or_scores_beside(cls, given: Any) -> Any:
        named = given.split(",") if isinstance(given, str) else given if isinstance(given, list | tuple) else [given]
        kinds = sorted({str(name).strip().casefold() for name in named}, key="scores".__eq__)
        if kinds[1:] not in ([], ["scores"]):
            raise ValueError("Write slides, features or scores; or [slides, scores], or [features, scores]")
        return kinds

    @field_validator("scanners", mode="before")
    @classmethod
    def _blank_entries(cls, scanners: Any) -> Any:
        if not isinstance(scanners, dict):
            raise ValueError('Write each scanner as "NAME: {make: ..., model: ...}"')
        return {name: _without_blanks(one) if isinstance(one, dict) else one or {} for name, one in scanners.items()}

    @field_validator("findings", mode="before")
    @classmethod
    def _notes_or_findings(cls, entries: Any) -> Any:
        if not isinstance(entries, dict) or not all(entries.values()):
            raise ValueError('Write each entry as "SLIDE ID: {kind: swap, text: the reason in words}", or as a note')
        listed = {case: own if isinstance(own, list | tuple) else [own] for case, own in entries.items()}
        return {case: [{"text": one} if isinstance(one, str) else one for one in own] for case, own in listed.items()}

    @field_validator("exclusions", mode="before")
    @classmethod
    def _explained(cls, entries: Any) -> Any:
        if not isinstance(entries, dict) or not all(isinstance(text, str) and tidy(text) for text in entries.values()):
            raise ValueError('Write each entry as "SLIDE ID: the reason in words", which the report prints')
        return entries

    @property
    def declared(self) -> dict[str, str | None]:
        """The laboratory's statements, under the names that the results give them."""
        statements = self.model_dump(include=StudyRecord.model_fields.keys() - {"site", "input", "generated"})
        return {"site": self.site.name, "address": self.site.address, **statements}

    def finding(self, kind: str, cases: Iterable[str]) -> str | None:
        """Return the text of the first finding of this kind on any of the cases."""
        return next((one.text for case in cases for one in self.findings.get(case, ()) if one.kind == kind), None)

    def scanner(self, name: str) -> ScannerConfig:
        return self.scanners.get(name) or ScannerConfig()


def config_from(path: Path | None, problems: Problems) -> StudyConfig:
    """Return the keys that are right. Each is checked alone, so that one slip does not hide the next."""
    sound: dict[str, Any] = {}
    if path:
        with problems.collecting():
            for key, value in _without_blanks(read_yaml(path)).items():
                with problems.collecting():
                    checked(StudyConfig, {key: value}, path)
                    sound[key] = value
            problems.show_code_page(path)
    return StudyConfig.model_validate(sound)
