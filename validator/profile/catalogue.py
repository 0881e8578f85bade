"""The metrics that exist, what each is called, and the values it can take."""

from dataclasses import dataclass
from math import inf
from typing import Literal


@dataclass(frozen=True)
class Metric:
    """`scope` says what one measurement covers: a pair of scanners, one scanner, or all at once."""

    title: str
    family: Literal["geometry", "tissue", "tiles", "prediction"]
    scope: Literal["pair", "scanner", "all"]
    lowest: float
    highest: float


METRICS = {
    "cosine_distance": Metric("Cosine distance", "geometry", "pair", 0, 2),
    "distance_ratio": Metric("Distance ratio", "geometry", "pair", 0, inf),
    "match_rate": Metric("Match rate", "geometry", "pair", 0, 1),
    "match_rate_30": Metric("Match rate among 30", "geometry", "pair", 0, 1),
    "mantel": Metric("Mantel correlation", "geometry", "pair", -1, 1),
    "intra_scanner_distance": Metric("Intra-scanner distance", "geometry", "scanner", 0, 2),
    "iok": Metric("Intersection over K", "geometry", "all", 0, 1),
    "tissue_ratio": Metric("Tissue ratio", "tissue", "pair", 0, inf),
    "tile_cosine_distance": Metric("Tile cosine distance", "tiles", "pair", 0, 2),
    "tile_match_rate": Metric("Tile match rate", "tiles", "pair", 0, 1),
    "agreement": Metric("Overall agreement", "prediction", "pair", 0, 1),
    "positive_agreement": Metric("Positive agreement", "prediction", "pair", 0, 1),
    "negative_agreement": Metric("Negative agreement", "prediction", "pair", 0, 1),
    "score_bias": Metric("Score bias", "prediction", "pair", -1, 1),
    "logit_bias": Metric("Logit bias", "prediction", "pair", -inf, inf),
    "lowess_mean_deviation": Metric("Mean LOWESS deviation", "prediction", "pair", 0, 1),
    "lowess_max_deviation": Metric("Largest LOWESS deviation", "prediction", "pair", 0, 1),
    "auc_difference": Metric("AUC difference", "prediction", "pair", -1, 1),
    "fleiss_kappa": Metric("Fleiss' κ", "prediction", "all", -1, 1),
    "auc": Metric("AUC", "prediction", "scanner", 0, 1),
    "brier": Metric("Brier score", "prediction", "scanner", 0, 1),
    "ece": Metric("Expected calibration error", "prediction", "scanner", 0, 1),
    "calibration_slope": Metric("Probability calibration slope", "prediction", "scanner", -inf, inf),
    "calibration_intercept": Metric("Probability calibration intercept", "prediction", "scanner", -inf, inf),
}
