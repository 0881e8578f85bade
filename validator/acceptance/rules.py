"""The versions of the verdict rules. A signed report is checked against the one that it names, so none may change."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Rules:
    """All that differs between the versions."""

    deployed_heads_need_labels: bool  # heads that a run trains always do, and a closed product never does
    always_judges_auc: bool  # wherever there are labels; otherwise only where labels are needed
    min_auc: float
    spread: Literal["score_sd", "logit_sd"]  # which shows that a head's scores vary
    min_spread: float
    speaks_of_patients: bool  # the preconditions of `patients.py` apply
    scale_free: bool = False  # scores are judged in a unit, strata need their share of cases, and rescans count


VERSIONS = {
    1: Rules(
        deployed_heads_need_labels=True,
        always_judges_auc=True,
        min_auc=0.65,
        spread="score_sd",
        min_spread=0.01,
        speaks_of_patients=False,
    ),
    2: Rules(
        deployed_heads_need_labels=False,
        always_judges_auc=False,
        min_auc=0.55,
        spread="logit_sd",
        min_spread=0.05,
        speaks_of_patients=True,
    ),
}
VERSIONS[3] = replace(VERSIONS[2], scale_free=True)
RULES = max(VERSIONS)
