"""Scanner validation for pathology foundation models.

The public API is the names below and the functions of `validator.metrics`. Everything else is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from validator.errors import InputError, ValidatorError
from validator.version import __version__

if TYPE_CHECKING:
    from validator.pipeline.reports import Report
    from validator.pipeline.validate import run_study
    from validator.results import Results, load_results
    from validator.signing import Verification, verify

__all__ = [
    "InputError",
    "Report",
    "Results",
    "ValidatorError",
    "Verification",
    "__version__",
    "load_results",
    "run_study",
    "verify",
]

# Imported on first use: every command and every slide reader's process imports this package.
_HOMES = {
    "Report": "pipeline.reports",
    "run_study": "pipeline.validate",
    "Results": "results",
    "load_results": "results",
    "Verification": "signing",
    "verify": "signing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'validator' has no attribute {name!r}")
    return getattr(import_module(f"validator.{_HOMES[name]}"), name)
