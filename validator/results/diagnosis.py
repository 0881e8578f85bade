"""Where and why a scanner differs, and what would correct it."""

from validator.results.verdict import Measurement
from validator.yamlfile import Strict


class Diagnosis(Strict):
    scanners: tuple[str, str]


class Correction(Strict):
    method: str
    scanner: str
    measurements: tuple[Measurement, ...]
