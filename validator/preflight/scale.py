"""Signs that a stated resolution is wrong. Tiles cut at another scale would look like a scanner effect."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from statistics import median

from validator.errors import Problem
from validator.slides import Survey
from validator.slides.faults import STATE_MPP
from validator.slides.resolution import UNUSUAL
from validator.study import Scan, Study
from validator.study.problems import listed

# In length. Scanners differ by a few percent in the tissue that they show; a mistaken objective gives a factor of 2.
MOST_UNLIKE = 1.25


def scale_warnings(study: Study, surveys: Mapping[Scan, Survey]) -> Iterator[Problem]:
    by_scanner = {name: {scan: one for scan, one in surveys.items() if scan.scanner == name} for name in study.scanners}
    fix = f"Check the resolution. {STATE_MPP}"
    for scanner, own in by_scanner.items():
        if odd := [scan for scan, survey in own.items() if UNUSUAL in survey.description.notes]:
            cause = f"{UNUSUAL} See {listed(scan.slide_id for scan in odd)} on {scanner}."
            yield Problem(str(odd[0].path), scanner, cause, fix, "warning")
    areas = {name: {scan.slide_id: one.tissue_mm2 for scan, one in own.items()} for name, own in by_scanner.items()}
    for first, second in combinations(study.scanners, 2):
        ratios = [(area / areas[first][key]) ** 0.5 for key, area in areas[second].items() if key in areas[first]]
        if ratios and not 1 / MOST_UNLIKE < (ratio := median(ratios)) < MOST_UNLIKE:
            cause = (
                f"The same tissue measures {ratio:.2f} times as long on {second} as on {first}. "
                "Either a resolution is wrong, or one scanner leaves tissue out."
            )
            yield Problem(str(study.root), second, cause, fix, "warning")
