"""The jobs that take a whole study: run, check, lock and extract."""

from validator.pipeline.checks import check
from validator.pipeline.features import Exported, export
from validator.pipeline.inputs import RunSettings
from validator.pipeline.locks import lock
from validator.pipeline.reports import Report
from validator.pipeline.stages import run, run_study

__all__ = ["Exported", "Report", "RunSettings", "check", "export", "lock", "run", "run_study"]
