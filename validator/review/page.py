"""review.html, one file that needs no server, and the regions that it shows as GeoJSON for QuPath."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from validator.report import environment
from validator.results import Results
from validator.review.cases import CaseToReview, cases_to_review
from validator.review.numbers import number_boxes
from validator.review.pictures import PairView, Pictures
from validator.runtime.files import written_whole
from validator.study import Study
from validator.study.config import Finding
from validator.study.findings import SavedFinding
from validator.study.pseudonyms import Pseudonyms
from validator.wording import listed

PAGE = "review.html"
FLAG_TITLES = {"swap": "Possible swap", "wrong_device": "Possibly another scanner's file", "duplicate": "Copy"}
CAUSES = (
    "Borderline case",
    "Out of focus",
    "Colour or brightness",
    "Tissue missed or cut off",
    "Stitching or compression artefact",
    "Dirt, bubble or pen mark",
    "Slide changed between scans",
    "Wrong slide or file",
    "No visible difference",
    "Other",
)


@dataclass(frozen=True)
class FindingForm:
    kind: str | None
    cause: str = ""
    text: str = ""


@dataclass(frozen=True)
class Card:
    """One case on the page. Saving writes every form of every card, which is how earlier findings are kept."""

    review: CaseToReview
    slide_id: str
    patient: str
    files: dict[str, Path]  # by scanner
    regions: dict[str, str]  # by scanner: the GeoJSON's path from the page
    declared: list[Finding]  # in study.yaml
    forms: list[FindingForm]

    @property
    def scanners(self) -> list[str]:
        one = self.review
        named = [*one.pairs, *(pair for pair, _ in one.set_aside), *(flag.scanners for flag in one.flags)]
        return list(dict.fromkeys(name for scanners in named for name in scanners))


def write_review(folder: Path, results: Results, study: Study, names: Pseudonyms, pictures: Pictures) -> Path:
    ids = {names[slide_id]: slide_id for slide_id in study.slide_ids}
    files: dict[str, dict[str, Path]] = defaultdict(dict)
    for scan in (*study.scans, *study.set_aside):
        files[scan.slide_id][str(scan.scanner)] = scan.path.absolute()
    wanted = cases_to_review(results)
    findings = study.config.findings
    saved = {case: [one for one in own if isinstance(one, SavedFinding)] for case, own in findings.items()}
    earlier = sorted({names[slide_id] for slide_id, own in saved.items() if own} - {one.case for one in wanted})

    def card(one: CaseToReview) -> Card:
        slide_id = ids[one.case]
        declared = [finding for finding in findings.get(slide_id, ()) if not isinstance(finding, SavedFinding)]
        forms = _forms(one, saved.get(slide_id, ()))
        regions = _write_regions(folder, one, slide_id, results, pictures)
        return Card(one, slide_id, study.patients[slide_id], files[slide_id], regions, declared, forms)

    page = (
        environment()
        .get_template("review/review.html")
        .render(
            r=results,
            patients=_by_patient(map(card, wanted)),
            slides_of=Counter(study.patients.values()),
            earlier=[card(CaseToReview(case)) for case in earlier],
            pictures=pictures,
            ids=ids,
            named=lambda cases: listed([*(ids[case] for case in cases[:8]), *cases[8:]], 8),
            labels={record.case: record.labels for record in results.figures.cases},
            files=files,
            data=study.root.absolute(),
            number_boxes=number_boxes,
            CAUSES=CAUSES,
            FLAG_TITLES=FLAG_TITLES,
        )
    )
    with written_whole(folder / PAGE) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    return folder / PAGE


def _by_patient(cards: Iterable[Card]) -> list[list[Card]]:
    """A patient's slides stand together, in the place of the worst of them."""
    together = defaultdict(list)
    for card in cards:
        together[card.patient].append(card)
    return list(together.values())


def _forms(one: CaseToReview, saved: Iterable[Finding]) -> list[FindingForm]:
    """Each flag that a finding can settle has a form of its own, so that a note on a call settles none by accident."""
    forms = [FindingForm(finding.kind, finding.cause or "", finding.text) for finding in saved]
    needed: list[str | None] = [flag.kind for flag in one.flags if flag.kind != "duplicate"]
    needed += [None] if one.changes or one.set_aside or ((one.flags or one.unaligned) and not needed) else []
    present = {None if form.kind == "reversal" else form.kind for form in forms}
    return forms + [FindingForm(kind) for kind in dict.fromkeys(needed) if kind not in present]


def _write_regions(
    folder: Path, one: CaseToReview, slide_id: str, results: Results, pictures: Pictures
) -> dict[str, str]:
    """QuPath counts full-resolution pixels from the corner of the scanned area, as the boxes do."""
    shapes = defaultdict(list)
    for pair in one.pairs:
        view = pictures.get((one.case, pair))
        for task, shown in view.tasks.items() if isinstance(view, PairView) else ():
            for number, tile in enumerate(shown.tiles, 1):
                name = f"{results.tasks[task].title} {number}: {pair[1]} against {pair[0]}"
                measured = {"Effect on the score" if shown.by_score else "Feature distance": tile.value}
                for scanner, box in zip(pair, tile.boxes, strict=True):
                    shapes[scanner].append(_annotation(name, measured, *box))
    written = {}
    for scanner, features in shapes.items():
        parts = (slide_id, one.case, str(list(results.scanners).index(scanner) + 1), scanner)
        written[scanner] = "qupath/" + "_".join(re.sub(r"[^\w-]+", "-", part)[:24] for part in parts) + ".geojson"
        with written_whole(folder / written[scanner]) as scratch:
            scratch.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return written


def _annotation(name: str, measurements: Mapping[str, float], x: int, y: int, width: int, height: int) -> object:
    ring = [[x, y], [x + width, y], [x + width, y + height], [x, y + height], [x, y]]
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {"objectType": "annotation", "name": name, "color": [0, 200, 110], "measurements": measurements},
    }
