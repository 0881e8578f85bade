"""Writing the generated study as an ordinary data folder."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import yaml

from validator.demo.scans import MPP, REFERENCE, SCANNERS, generate_tissue
from validator.errors import InputError
from validator.runtime.progress import SILENT, Progress
from validator.runtime.resources import cpu_count
from validator.slides.writer import write_slide
from validator.yamlfile import read_yaml

ENCODER = "timm:resnet18.a1_in1k"


def write_study(folder: Path, cases: int = 80, training: int = 60, progress: Progress = SILENT) -> None:
    """Write `cases` slides on each scanner and a training cohort on the reference. The bytes are always the same."""
    settings = folder / "study.yaml"
    if any(folder.glob("*")) and not (settings.is_file() and read_yaml(settings).get("generated") == "true"):
        raise InputError(folder, "It holds files that the demo did not write.", "Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    settings.write_text(yaml.safe_dump(_settings(), sort_keys=False))

    jobs = [(folder, False, number) for number in range(cases)] + [(folder, True, number) for number in range(training)]
    rows: dict[bool, list[str]] = {False: [], True: []}
    with ThreadPoolExecutor(cpu_count()) as pool, progress.stage("Generating tissue", len(jobs), "cases") as advance:
        for (_, for_training, _), row in zip(jobs, pool.map(lambda job: _write_case(*job), jobs), strict=True):
            rows[for_training].append(row)
            advance(1)
    (folder / "labels.csv").write_text("slide_id,er\n" + "".join(rows[False]))
    if training:
        (folder / "training" / "labels.csv").write_text("slide_id,er\n" + "".join(rows[True]))


def _write_case(folder: Path, for_training: bool, number: int) -> str:
    """Write one case's slides and return its row of labels.csv. The classes overlap, as real ones do."""
    rng = np.random.default_rng([for_training, number])
    positive = number % 2 == 1
    tissue = generate_tissue(rng, phenotype=float(np.clip(rng.normal(0.75 if positive else 0.25, 0.16), 0, 1)))
    slide_id = f"{'train' if for_training else 'case'}-{number + 1:03}"
    for name in [REFERENCE] if for_training else SCANNERS:
        parent = folder / "training" / "slides" if for_training else folder / "slides" / name
        write_slide(parent / f"{slide_id}.svs", SCANNERS[name].scan(tissue, rng), MPP)
    return f"{slide_id},{'positive' if positive else 'negative'}\n"


def _settings() -> dict[str, object]:
    return {
        "generated": True,
        "site": {"name": "Demonstration with generated data"},
        "reason": "Two simulated scanners are compared with a simulated reference.",
        "intended_use": "None: the tissue, the labels and the scanners are generated.",
        "case_selection": "Generated, with as many positive as negative cases.",
        "label_source": "Generated. The label follows the size and darkness of the drawn nuclei.",
        "encoder": ENCODER,
        "reference": REFERENCE,
        "scanners": {name: {"make": "Generated", "model": scanner.model} for name, scanner in SCANNERS.items()},
    }
