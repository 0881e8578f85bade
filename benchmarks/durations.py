"""The times that `check` estimates, against those that the run then takes. It needs an idle machine.

python -m benchmarks.durations [--precision auto]
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.generated_slides import generate_slide
from benchmarks.head_training import cohort_of
from validator.demo import ENCODER
from validator.pipeline.check import check
from validator.pipeline.durations import estimated_seconds
from validator.pipeline.inputs import RunSettings, read_inputs
from validator.pipeline.validate import run

# The estimate's stages, and the run's clocks that they stand for.
STAGES = {
    ("extraction",): ("extraction",),
    ("diagnosis",): ("registration", "analysis"),
    ("training", "scoring"): ("heads",),
}


def slides(folder: Path) -> RunSettings:
    for case in range(4):
        for scanner, quality in (("A", 80), ("B", 70)):
            (folder / "data" / "slides" / scanner).mkdir(parents=True, exist_ok=True)
            generate_slide(folder / "data" / "slides" / scanner / f"{case}.svs", 12_000, seed=case, quality=quality)
    return RunSettings(profile="embedding-only", data=folder / "data", out=folder / "out", encoders=(ENCODER,))


def features(folder: Path) -> RunSettings:
    for seed, scanner in enumerate("AB"):
        (folder / "data" / "features" / scanner).mkdir(parents=True)
        for slide, bag in cohort_of(folder, 20, 3000, 768, seed=seed).bags.items():
            bag.path.rename(folder / "data" / "features" / scanner / f"{slide}.h5")
    (folder / "data" / "labels.csv").write_text("slide_id,er\n" + "".join(f"{n:04},{n % 2}\n" for n in range(20)))
    (folder / "p.yaml").write_text("name: p\nextends: breast-er\nheads: {splits: 2, max_epochs: 10}")
    return RunSettings(profile=folder / "p.yaml", data=folder / "data", out=folder / "out")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="auto")
    precision = parser.parse_args().precision
    for study in (slides, features):
        with tempfile.TemporaryDirectory() as scratch:
            settings = replace(study(Path(scratch)), precision=precision if study is slides else "auto")
            estimated = estimated_seconds(read_inputs(settings), check(settings))
            taken = run(settings)[0].results.provenance.timings_s
        for stages, clocks in STAGES.items():
            if stages[0] in estimated:
                said, took = sum(estimated[one] for one in stages), sum(taken[one] for one in clocks)
                print(f"{' and '.join(stages)}: estimated {said:.0f} s, took {took:.0f} s, {said / took:.2f}")
