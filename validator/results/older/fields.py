"""Parts of `results.json` that only earlier releases wrote."""

from typing import Literal

from pydantic import Field

from validator.yamlfile import Strict


class HandCorrection(Strict):
    """Input that is an earlier run's, changed by a function of itself, with no correction declared."""

    scanner: str
    changed: Literal["scores", "features"]
    task: str | None = None
    report_id: str = Field(description="The earlier run.")
    cases: int
