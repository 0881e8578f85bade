"""The jobs that take a whole study: run, check, lock and extract."""

from validator.pipeline.api import run_study
from validator.pipeline.checks import check
from validator.pipeline.exporting import Exported, export
from validator.pipeline.issuing import Report
from validator.pipeline.locking import lock
from validator.pipeline.plan import check_out
from validator.pipeline.settings import RunSettings
from validator.pipeline.stages import run

__all__ = ["Exported", "Report", "RunSettings", "check", "check_out", "export", "lock", "run", "run_study"]
