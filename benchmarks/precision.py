"""How far reduced precision moves each judged metric of a study, as a share of its interval's width in fp32.

    python -m benchmarks.precision --data STUDY [--encoder NAME] [--profile NAME] [--precision bf16]

It exits 1 if a metric moves by more than a tenth of that width, or an outcome changes.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from validator.pipeline.validate import run_study

MOST_SHARE = 0.1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--encoder", default="examples/dinov2-small-encoder.yaml")
    parser.add_argument("--profile", default="embedding-only")
    parser.add_argument("--precision", default="bf16")
    options, results = parser.parse_args(), []
    for precision in ("fp32", options.precision):
        with tempfile.TemporaryDirectory() as out:
            (report,) = run_study(options.profile, options.data, out, encoders=options.encoder, precision=precision)
            results.append(report.results)
    print(f"| Metric | Scanners | fp32 | {options.precision} | Width | Share of it |\n|---|---|---|---|---|---|")
    missed = False
    for exact, rounded in zip(results[0].criteria, results[1].criteria, strict=True):
        missed |= exact.outcome != rounded.outcome
        if None not in (exact.estimate, rounded.estimate, exact.lower, exact.upper):
            moved, width = abs(rounded.estimate - exact.estimate), exact.upper - exact.lower
            missed |= moved > MOST_SHARE * width
            figures = f"{exact.estimate:.5f} | {rounded.estimate:.5f} | {width:.5f} | {moved / (width or 1):.1%}"
            print(f"| {exact.metric} | {', '.join(exact.scanners)} | {figures} |")
    print(f"\nThe numerical floors are {results[0].numerical_floor:.1e} and {results[1].numerical_floor:.1e}.")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
