"""The metrics that exist. A record holds all that the product knows of one, beside its function of the same name."""

from dataclasses import KW_ONLY, dataclass
from math import inf
from typing import Literal

Family = Literal["geometry", "tissue", "tiles", "prediction"]
_FAMILIES: dict[str, Family] = {"embeddings": "geometry", "areas": "tissue", "tiles": "tiles"}


@dataclass(frozen=True)
class Metric:
    """`scope` says what one measurement covers: a pair of scanners, one scanner, or all at once.

    The function is given what it `takes` from each of those scanners, then any labels, then the patients.
    """

    title: str
    takes: Literal["embeddings", "areas", "tiles", "calls", "scores", "values"]
    scope: Literal["pair", "scanner", "all"]
    lowest: float
    highest: float
    _: KW_ONLY
    ideal: float | None
    shown_as: Literal["percent", "figures", "decimals", "unit"]
    meaning: str
    per_class: bool = False  # each class is measured against the rest, and the worst counts
    labels: bool = False
    averaged: bool = False  # over the heads, as in the paper, and not of the judged model
    on_routine: bool = False  # it takes the calls that the cases' differences would give the routine patients
    of_bands: bool = False  # it is made for a quantity's calls
    of_grades: bool = False  # it is made for three or more ordered classes
    per_cutoff: bool = False  # each cut-off is measured and judged by itself
    own_scale: bool = False  # it is in the encoder's own units, so a collapse flatters it
    plain: str | None = None  # its name on page one, where a director would have to look the title up

    @property
    def family(self) -> Family:
        return _FAMILIES.get(self.takes, "prediction")

    @property
    def signed(self) -> bool:
        """Tell whether it is a difference, whose sign turns with the order of the scanners."""
        return self.ideal == 0 and self.lowest < 0

    @property
    def scaled(self) -> bool:
        """Tell whether its value depends on the scale of the scores, so that it is judged in the task's unit."""
        return self.takes == "scores" and not self.labels and not self.on_routine

    @property
    def symmetric(self) -> bool:
        """Tell whether the order of a pair makes no difference."""
        return self.takes in {"embeddings", "calls"} and not self.per_class

    def suits(self, kind: str) -> bool:
        """Tell whether a task of this kind has the metric. A quantity has values, and bands for calls."""
        if self.takes == "values" or self.of_bands:
            return kind == "quantity"
        return kind != "quantity" or (self.takes != "scores" and not self.per_class)

    def shortfall(self, value: float) -> float | None:
        return None if self.ideal is None else abs(value - self.ideal)


# fmt: off
METRICS = {
    "cosine_distance": Metric(
        "Cosine distance", "embeddings", "pair", 0, 2, ideal=0, shown_as="figures", own_scale=True,
        plain="How far a slide moves for the model",
        meaning="How far a slide moves when the scanner changes. An encoder that puts all slides close together gets "
        "a small value for nothing.",
    ),
    "distance_ratio": Metric(
        "Distance ratio", "embeddings", "pair", 0, inf, ideal=0, shown_as="figures",
        plain="Scanner's effect against the gap between cases",
        meaning="How far a slide moves, as a share of the distance between different slides.",
    ),
    "match_rate": Metric(
        "Match rate", "embeddings", "pair", 0, 1, ideal=1, shown_as="percent",
        plain="Slides that the model recognises",
        meaning="How often a slide's nearest neighbour on the other scanner is itself.",
    ),
    "match_rate_30": Metric(
        "Match rate among 30", "embeddings", "pair", 0, 1, ideal=1, shown_as="percent",
        plain="Slides recognised among 30",
        meaning="The match rate in a gallery of 30 slides, which does not depend on the size of the study.",
    ),
    "match_rate_pooled": Metric(
        "Pooled match rate", "embeddings", "pair", 0, 1, ideal=1, shown_as="percent",
        plain="Slides recognised among all scans",
        meaning="The match rate among the slides of both scanners, which also sees slides cluster by scanner.",
    ),
    "mantel": Metric(
        "Mantel correlation", "embeddings", "pair", -1, 1, ideal=1, shown_as="decimals",
        plain="Likeness of cases is kept (1 is best)",
        meaning="Whether slides keep their distances from each other. It is 1 when they do.",
    ),
    "intra_scanner_distance": Metric(
        "Intra-scanner distance", "embeddings", "scanner", 0, 2, ideal=None, shown_as="figures", own_scale=True,
        plain="Gap between cases on one scanner",
        meaning="How far apart different slides lie on one scanner. It is the encoder's own scale, and neither good "
        "nor bad.",
    ),
    "iok": Metric(
        "Intersection over K", "embeddings", "all", 0, 1, ideal=1, shown_as="percent",
        plain="Look-alike cases that all scanners share",
        meaning="The share of each slide's nearest neighbours that all scanners have in common.",
    ),
    "tissue_ratio": Metric(
        "Tissue ratio", "areas", "pair", 0, inf, ideal=1, shown_as="decimals",
        plain="Tissue found (1 is the same)",
        meaning="The tissue found on the second scanner over that on the first. It does not depend on the encoder.",
    ),
    "tile_cosine_distance": Metric(
        "Tile cosine distance", "tiles", "pair", 0, 2, ideal=0, shown_as="figures", own_scale=True,
        plain="How far a small field moves for the model",
        meaning="How far one registered tile moves when the scanner changes.",
    ),
    "tile_match_rate": Metric(
        "Tile match rate", "tiles", "pair", 0, 1, ideal=1, shown_as="percent",
        plain="Small fields that the model recognises",
        meaning="How often a registered tile's nearest neighbour on the other scanner is itself.",
    ),
    "agreement": Metric(
        "Overall agreement", "calls", "pair", 0, 1, ideal=1, shown_as="percent",
        plain="Calls unchanged",
        meaning="The share of calls that are the same on both scanners.",
    ),
    "positive_agreement": Metric(
        "Positive agreement", "calls", "pair", 0, 1, ideal=1, shown_as="percent", per_class=True,
        plain="Positive calls unchanged",
        meaning="The share of the first scanner's positive calls that stay positive.",
    ),
    "negative_agreement": Metric(
        "Negative agreement", "calls", "pair", 0, 1, ideal=1, shown_as="percent", per_class=True,
        plain="Negative calls unchanged",
        meaning="The share of the first scanner's negative calls that stay negative.",
    ),
    "net_change": Metric(
        "Net change of calls", "scores", "pair", -1, 1, ideal=0, shown_as="percent", per_class=True, on_routine=True,
        plain="Net shift of patients towards a call",
        meaning="The share of all patients who would become positive, less the share who would become negative.",
    ),
    "net_loss": Metric(
        "Net loss of a call", "scores", "pair", 0, 1, ideal=0, shown_as="percent", per_class=True, on_routine=True,
        plain="How much one call shrinks",
        meaning="The net change of calls, as a share of the patients who have the call that shrinks.",
    ),
    "band_loss": Metric(
        "Loss from a band", "calls", "pair", 0, 1, ideal=0, shown_as="percent",
        per_class=True, on_routine=True, of_bands=True,
        plain="Patients who leave their band",
        meaning="The share of a band's patients who would move to another, for the band that loses most.",
    ),
    "score_bias": Metric(
        "Score bias", "scores", "pair", -1, 1, ideal=0, shown_as="decimals", per_class=True,
        plain="Average shift in score",
        meaning="The mean of the second scanner's score minus the first's.",
    ),
    "logit_bias": Metric(
        "Logit bias", "scores", "pair", -inf, inf, ideal=0, shown_as="decimals", per_class=True,
        plain="Shift in the score's log odds",
        meaning="The mean difference in logits, on the side of the threshold where it is larger.",
    ),
    "threshold_bias": Metric(
        "Bias at the threshold", "scores", "pair", -inf, inf, ideal=0, shown_as="decimals", per_class=True,
        plain="Shift of borderline scores, in log odds",
        meaning="The difference in logits at the threshold, where calls change, from a line through all cases.",
    ),
    "large_change_rate": Metric(
        "Rate of large changes", "scores", "pair", 0, 1, ideal=0, shown_as="percent", per_class=True,
        plain="Scores that move by more than 0.2",
        meaning="The share of patients whose score moves by more than 0.2.",
    ),
    "lowess_mean_deviation": Metric(
        "Mean LOWESS deviation", "scores", "pair", 0, 1, ideal=0, shown_as="decimals", per_class=True,
        plain="Typical drift across the scores",
        meaning="How far the curve of one scanner's scores on the other's lies from the diagonal, on average.",
    ),
    "lowess_max_deviation": Metric(
        "Largest LOWESS deviation", "scores", "pair", 0, 1, ideal=0, shown_as="decimals", per_class=True,
        plain="Largest drift across the scores",
        meaning="How far the curve of one scanner's scores on the other's lies from the diagonal, at its worst.",
    ),
    "mean_difference": Metric(
        "Mean difference", "values", "pair", -inf, inf, ideal=0, shown_as="unit",
        plain="Average shift in the reading",
        meaning="The mean of the second scanner's value minus the first's.",
    ),
    "limits_of_agreement": Metric(
        "Limits of agreement", "values", "pair", -inf, inf, ideal=0, shown_as="unit",
        plain="How far 19 of 20 readings move at most",
        meaning="The mean difference plus or minus 1.96 standard deviations. The further of the two is given.",
    ),
    "cutoff_bias": Metric(
        "Bias at the cut-offs", "values", "pair", -inf, inf, ideal=0, shown_as="unit", per_cutoff=True,
        plain="Shift of the reading at a cut-off",
        meaning="The difference between the scanners among the patients nearest to a cut-off, at the worst one.",
    ),
    "deming_slope": Metric(
        "Deming slope", "values", "pair", -inf, inf, ideal=1, shown_as="decimals",
        plain="Proportion of the readings (1 is the same)",
        meaning="Above 1, the second scanner's reading grows faster than the first's.",
    ),
    "deming_intercept": Metric(
        "Deming intercept", "values", "pair", -inf, inf, ideal=0, shown_as="figures",
        plain="Shift of a reading of zero",
        meaning="What the second scanner reads where the first reads zero, by Deming's line.",
    ),
    "weighted_kappa": Metric(
        "Weighted κ", "calls", "pair", -1, 1, ideal=1, shown_as="decimals",
        plain="Agreement of grades or bands beyond chance",
        meaning="Agreement beyond chance of calls that have an order. A jump of two counts four times as much as one.",
    ),
    "two_step_rate": Metric(
        "Rate of jumps in grade", "calls", "pair", 0, 1, ideal=0, shown_as="percent", of_grades=True,
        plain="Grades that move by two or more",
        meaning="The share of calls that move by two classes or more.",
    ),
    "auc_difference": Metric(
        "AUC difference", "scores", "pair", -1, 1, ideal=0, shown_as="decimals", labels=True,
        plain="Change in how well cases are ranked",
        meaning="The second scanner's AUC minus the first's.",
    ),
    "fleiss_kappa": Metric(
        "Fleiss' κ", "calls", "all", -1, 1, ideal=1, shown_as="decimals", averaged=True,
        plain="Agreement of all scanners beyond chance",
        meaning="How well all scanners agree on the calls, beyond chance.",
    ),
    "auc": Metric(
        "AUC", "scores", "scanner", 0, 1, ideal=1, shown_as="decimals", labels=True, averaged=True,
        plain="How well cases are ranked",
        meaning="How well the scores rank the cases against their labels.",
    ),
    "brier": Metric(
        "Brier score", "scores", "scanner", 0, 1, ideal=0, shown_as="decimals", per_class=True, labels=True,
        plain="Error of the scores against the labels",
        meaning="The mean squared gap between score and label.",
    ),
    "ece": Metric(
        "Expected calibration error", "scores", "scanner", 0, 1, ideal=0, shown_as="decimals",
        per_class=True, labels=True,
        plain="Gap between scores and true rates",
        meaning="The mean gap between the scores and the share of positive labels among cases scored alike.",
    ),
    "calibration_slope": Metric(
        "Probability calibration slope", "scores", "scanner", -inf, inf, ideal=1, shown_as="decimals",
        per_class=True, labels=True,
        plain="Confidence of the scores (1 is best)",
        meaning="Below 1, the scores are more extreme than the labels warrant.",
    ),
    "calibration_intercept": Metric(
        "Probability calibration intercept", "scores", "scanner", -inf, inf, ideal=0, shown_as="decimals",
        per_class=True, labels=True,
        plain="Offset of the scores from true rates",
        meaning="Below 0, the scores are higher than the labels warrant.",
    ),
}
# fmt: on
