"""The metrics, as pure functions of arrays.

Each returns an `Estimate`, whose `bounds(level)` are one-sided, or raises `UndefinedError` with the reason. `patients`
gives each case's patient, by any ids; without it each case is its own. With several heads, a metric is computed for
each and averaged. The results depend on neither the order nor the names of the cases.
"""

from validator.metrics.bias import large_change_rate, logit_bias, score_bias, threshold_bias, tissue_ratio
from validator.metrics.bounds import mean_of, share_of
from validator.metrics.calibration import brier, calibration_intercept, calibration_slope, ece, reliability
from validator.metrics.changes import band_loss, net_change, net_loss
from validator.metrics.concordance import (
    agreement,
    fleiss_kappa,
    negative_agreement,
    positive_agreement,
    two_step_rate,
    weighted_kappa,
)
from validator.metrics.curves import lowess, lowess_band, lowess_max_deviation, lowess_mean_deviation
from validator.metrics.distances import (
    cosine_distance,
    distance_ratio,
    distances_to_others,
    intra_scanner_distance,
    mantel,
    paired_distances,
)
from validator.metrics.estimate import Estimate, UndefinedError
from validator.metrics.neighbours import iok, iok_curve, match_rate, match_rate_30, match_rate_pooled
from validator.metrics.quantities import (
    cutoff_bias,
    deming_intercept,
    deming_slope,
    limits_of_agreement,
    mean_difference,
    passing_bablok,
)
from validator.metrics.ranking import auc, auc_difference

__all__ = [
    "Estimate",
    "UndefinedError",
    "agreement",
    "auc",
    "auc_difference",
    "band_loss",
    "brier",
    "calibration_intercept",
    "calibration_slope",
    "cosine_distance",
    "cutoff_bias",
    "deming_intercept",
    "deming_slope",
    "distance_ratio",
    "distances_to_others",
    "ece",
    "fleiss_kappa",
    "intra_scanner_distance",
    "iok",
    "iok_curve",
    "large_change_rate",
    "limits_of_agreement",
    "logit_bias",
    "lowess",
    "lowess_band",
    "lowess_max_deviation",
    "lowess_mean_deviation",
    "mantel",
    "match_rate",
    "match_rate_30",
    "match_rate_pooled",
    "mean_difference",
    "mean_of",
    "negative_agreement",
    "net_change",
    "net_loss",
    "paired_distances",
    "passing_bablok",
    "positive_agreement",
    "reliability",
    "score_bias",
    "share_of",
    "threshold_bias",
    "tissue_ratio",
    "two_step_rate",
    "weighted_kappa",
]
