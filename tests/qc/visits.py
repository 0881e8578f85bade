"""Generated control visits, and `qc` without its PDF."""

from datetime import date, timedelta
from unittest.mock import patch

import numpy as np
from scipy.special import expit

from tests.pipeline.sites import write_table
from validator.pipeline.control import quality_control
from validator.pipeline.inputs import RunSettings

LOGITS = np.array([-2.0, -0.8, 0.1, 0.9, 2.1])


def day(visit):
    """Visit 24 was yesterday, and the visits are a day apart."""
    return date.today() + timedelta(days=visit - 25)


def steady(visits=13, seed=0):
    """Return (visits, controls) of logits."""
    rng = np.random.default_rng(seed)
    return LOGITS + rng.normal(0, 0.1, (visits, 5)) + rng.normal(0, 0.05, (visits, 1))


def rows_of(logits, scanner="AT2", digits=5, shown=expit):
    return [
        (f"H25-{control:04}", scanner, day(visit), f"{shown(value):.{digits}f}")
        for (visit, control), value in np.ndenumerate(logits)
        if np.isfinite(value)
    ]


def write_scores(folder, rows, study=""):
    write_table(folder / "data/scores.csv", "slide_id,scanner,date,score", rows)
    (folder / "data/study.yaml").write_text(study)
    return folder / "data"


def record_of(data, profile="", **flags):
    with patch("validator.pipeline.control.render"), patch("validator.pipeline.control.issue", return_value=[None]):
        return quality_control(RunSettings(profile=profile, data=data, out=data.parent / "out", **flags)).record


def statuses(record, scanner="AT2"):
    """Return a letter for each visit: in control (.), warning, out of control (X) or incomplete (?)."""
    letters = {"in_control": ".", "warning": "w", "out_of_control": "X", "incomplete": "?"}
    return "".join(letters[visit.status] for visit in record.scanners[scanner].visits)
