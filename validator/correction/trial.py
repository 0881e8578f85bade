"""One correction of one scanner, tried on held-out patients."""

from dataclasses import dataclass, field

from numpy.typing import NDArray

from validator.correction.folds import MIN_PATIENTS
from validator.correction.gain import Gain
from validator.results.verdict import Measurement


class NotTried(Exception):
    """The message is a sentence for the report."""


@dataclass(frozen=True)
class Trial:
    measurements: tuple[Measurement, ...]
    gain: Gain
    fitted: bool = True
    tensors: dict[str, NDArray] = field(default_factory=dict)  # the fit on all patients, where it can be saved
    metadata: dict[str, str] = field(default_factory=dict)


def need_patients(patients: NDArray) -> None:
    if (count := len(set(patients.tolist()))) < MIN_PATIENTS:
        raise NotTried(f"It needs at least {MIN_PATIENTS} patients on both scanners, and there are {count}.")
