"""Where and why a scanner differs, from tiles that show the same tissue on each."""

from importlib import import_module
from typing import TYPE_CHECKING

from validator.diagnosis.scans import ScanFile

if TYPE_CHECKING:
    from validator.diagnosis.diagnosing import Diagnosed, diagnose
    from validator.diagnosis.registration import Registered, register

__all__ = ["Diagnosed", "Registered", "ScanFile", "diagnose", "register"]

_HOMES = {"Diagnosed": "diagnosing", "diagnose": "diagnosing", "Registered": "registration", "register": "registration"}


def __getattr__(name: str) -> object:
    """Every reader process imports this package, and should not pay for the statistics and the encoders."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
