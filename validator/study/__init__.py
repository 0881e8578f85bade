"""The data folder as checked models. Nothing here opens a slide's pixels or writes into the folder."""

from validator.study.config import ScannerConfig, StudyConfig
from validator.study.load import load_study, read_config, read_study
from validator.study.model import LEFT_OUT, Scan, ScoreTable, Study, TrainingCohort
from validator.study.names import replace_ids
from validator.study.tables import Table, TableRow, read_table

__all__ = [
    "LEFT_OUT",
    "Scan",
    "ScannerConfig",
    "ScoreTable",
    "Study",
    "StudyConfig",
    "Table",
    "TableRow",
    "TrainingCohort",
    "load_study",
    "read_config",
    "read_study",
    "read_table",
    "replace_ids",
]
