"""`OUT/laboratory.yaml`: what is the same for all of a laboratory's studies, and so is said once."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, field_validator, model_validator

from validator.errors import InputError
from validator.results.model import folded
from validator.yamlfile import Strict, checked, read_yaml

FILE = "laboratory.yaml"


def _one_or_more(given: Any) -> Any:
    return (given,) if isinstance(given, str) else given or ()


Several = Annotated[tuple[str, ...], BeforeValidator(_one_or_more)]


class Device(Strict):
    """Its software and its last service change, so each study states those itself."""

    make: str | None = None
    model: str | None = None
    serial: str | None = None
    settings: str | None = None
    spellings: Several = ()


class Place(Strict):
    name: str | None = None
    address: Several = ()


class Laboratory(Strict):
    site: Place = Place()
    scanners: dict[str, Device] = {}
    key: str | None = None
    trust: Several = ()

    @field_validator("site", mode="before")
    @classmethod
    def _name_alone(cls, site: Any) -> Any:
        return {"name": site} if isinstance(site, str) else site or {}

    @field_validator("scanners", mode="before")
    @classmethod
    def _names_alone(cls, scanners: Any) -> Any:
        if isinstance(scanners, list) and all(isinstance(name, str) for name in scanners):
            return {name: {} for name in scanners}
        return {name: one or {} for name, one in scanners.items()} if isinstance(scanners, dict) else scanners or {}

    @model_validator(mode="after")
    def _one_scanner_a_name(self) -> Self:
        owners: dict[str, str] = {}
        for name, device in self.scanners.items():
            for spelling in (name, *device.spellings):
                other = owners.setdefault(_bare(spelling), name)
                if other != name:
                    raise ValueError(f'"{spelling}" could be the scanner "{name}" or "{other}"')
        return self

    @property
    def usual_names(self) -> dict[str, str]:
        """Each scanner's name, by its other spellings."""
        return {spelling: name for name, device in self.scanners.items() for spelling in device.spellings}


def read_laboratory(out: Path) -> Laboratory:
    path = out / FILE
    if not path.exists() and path.with_suffix(".yml").exists():
        raise InputError(path.with_suffix(".yml"), "It would not be read under this name.", f"Call it {FILE}.")
    return checked(Laboratory, read_yaml(path), path) if path.exists() else Laboratory()


def seal_key(out: Path, flag: str | None) -> str | None:
    """Return the key of --key, or else the laboratory's. Paths in the file start from its own folder."""
    key = read_laboratory(out).key
    if flag is not None or not key:
        return flag
    return key if key.lower().startswith("pkcs11:") else str(out / Path(key).expanduser())


def trusted_certificates(out: Path) -> list[Path]:
    return [out / Path(path).expanduser() for path in read_laboratory(out).trust]


def refuse_near_names(names: Iterable[str], known: Iterable[str], out: Path) -> None:
    """Taken for a new device, a respelled scanner would have no history."""
    laboratory, known = read_laboratory(out), list(known)
    for spelling, name in laboratory.usual_names.items():
        if spelling in known and folded(spelling) != folded(name):
            cause = f'It gives "{spelling}" as a spelling of "{name}", and records know a scanner by that very name.'
            raise InputError(out / FILE, cause, f'Keep "{spelling}" as its name, so that its history stays with it.')
    usual = {name: name for name in (*known, *laboratory.scanners)} | laboratory.usual_names
    for name in names:
        near = next((meant for spelling, meant in usual.items() if _bare(spelling) == _bare(name)), None)
        if near and name not in usual:
            cause = f'The scanner "{name}" differs from the known "{near}" only in case, spaces or punctuation.'
            fix = (
                f'Write "{near}", or put "scanners: {{{near}: {{spellings: [{name}]}}}}" in {out / FILE}. '
                "Another device needs a clearly different name."
            )
            raise InputError("The scanners' names", cause, fix)


def _bare(name: str) -> str:
    return "".join(filter(str.isalnum, folded(name))) or name
