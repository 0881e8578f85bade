"""The numbers behind the report's figures and case tables. Cases appear by pseudonym."""

from pydantic import Field

from validator.yamlfile import Strict


class CaseScore(Strict):
    probabilities: tuple[float, ...] | None = Field(
        description="Per class, of the judged model, or a quantity's one value; null for bare calls."
    )
    call: str
    by_head: tuple[tuple[float, ...], ...] = Field((), description="Where deployed heads are judged one by one.")


class CaseRecord(Strict):
    case: str
    labels: dict[str, str] = Field({}, description="By task.")
    scores: dict[str, dict[str, CaseScore]] = Field({}, description="By task, then scanner.")
    distance: dict[str, float] = Field({}, description="By scanner: cosine distance from the reference (or first).")
    intra_distance: dict[str, float] = Field({}, description="By scanner: mean distance to the other cases.")


class CallTable(Strict):
    """Cases by the first scanner's call (rows) and the second's (columns), of the judged model."""

    scanners: tuple[str, str]
    task: str
    counts: tuple[tuple[int, ...], ...]
    head: int | None = Field(
        None, description="Of heads that are judged one by one, the one that agrees least, from 1."
    )


class Curve(Strict):
    """A LOWESS curve of the second scanner's scores on the first's, pooled over heads, with its 95% band."""

    scanners: tuple[str, str]
    task: str
    class_name: str
    x: tuple[float, ...]
    y: tuple[float, ...]
    lower: tuple[float, ...]
    upper: tuple[float, ...]


class Reliability(Strict):
    """Observed share of a class against its mean predicted probability, in bins."""

    scanner: str
    task: str
    class_name: str
    predicted: tuple[float, ...]
    observed: tuple[float, ...]
    counts: tuple[int, ...]


class Fitted(Strict):
    value: float
    error: float = Field(description="The jackknife's standard error.")
    lower: float = Field(description="Of the two-sided 95% interval.")
    upper: float


class MethodComparison(Strict):
    """Two scanners' readings of a quantity, by the head that their table of calls counts. What is undefined is null."""

    scanners: tuple[str, str]
    task: str
    mean_difference: float | None = None
    limits_of_agreement: tuple[float, float] | None = None
    deming: tuple[Fitted, Fitted] | None = Field(None, description="Intercept and slope.")
    biases: tuple[Fitted, ...] = Field((), description="At each cut-off.")
    passing_bablok: tuple[float, float] | None = Field(None, description="Intercept and slope.")
    over_rescans: float | None = Field(None, description="The mean squared difference, over that between rescans.")


class IokCurve(Strict):
    k: tuple[int, ...]
    iok: tuple[float, ...]
    chance: tuple[float, ...]


class Figures(Strict):
    cases: tuple[CaseRecord, ...] = ()
    call_tables: tuple[CallTable, ...] = ()
    curves: tuple[Curve, ...] = ()
    reliability: tuple[Reliability, ...] = ()
    method_comparisons: tuple[MethodComparison, ...] = ()
    iok: IokCurve | None = None
    slide_umap: dict[str, tuple[tuple[float, float], ...]] = Field({}, description="Points by scanner.")
    tile_umap: dict[str, tuple[tuple[float, float], ...]] = Field({}, description="Points by scanner.")
    umap_cases: dict[str, dict[str, tuple[str, ...]]] = Field({}, description="Of each point, by map and scanner.")
