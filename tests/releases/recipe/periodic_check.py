"""Check one scanner against its own earlier scans, and draw all the checks so far.

    python examples/periodic_check.py control/baseline control/2026-09 --software 1.4.1 --encoder uni2-h

Keep 30 or more control slides. Scan them once as the baseline, then again after each service visit and every few
months, under the same file names. Give every check the same --out: the baseline is then extracted only once, and the
checks are compared with each other. Flags that are not listed here go to `validator run`.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import yaml

from validator.cli import invoke

PROFILE = Path(__file__).with_name("periodic-check.yaml")
REPORT_WAS_WRITTEN = {0, 3, 4}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("baseline", type=Path, help="the folder of the first scans")
    parser.add_argument("rescan", type=Path, help="the folder of the new scans")
    parser.add_argument("--out", type=Path, default=Path("periodic-checks"))
    parser.add_argument("--input", choices=["slides", "features"], default="slides", help="what the folders hold")
    parser.add_argument("--software", help="the scanner's software version today")
    parser.add_argument("--last-service", metavar="DATE")
    settings, run_flags = parser.parse_known_args(arguments)
    for folder in (settings.baseline, settings.rescan):
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")

    # The rescan is not declared as `repeat_of` the baseline, since a repeat is shown and never judged.
    scanner = {"software": settings.software, "last_service": settings.last_service}
    study = {"reason": "Periodic check", "reference": "baseline", "scanners": {"rescan": scanner}}
    with tempfile.TemporaryDirectory() as data:
        Path(data, "study.yaml").write_text(yaml.safe_dump(study))
        Path(data, settings.input).mkdir()
        Path(data, settings.input, "baseline").symlink_to(settings.baseline.resolve())
        Path(data, settings.input, "rescan").symlink_to(settings.rescan.resolve())
        code = invoke(["run", "--profile", str(PROFILE), "--data", data, "--out", str(settings.out), *run_flags])

    reports = settings.out / "reports"
    if code in REPORT_WAS_WRITTEN and len(list(reports.glob("[!.]*"))) > 1:
        return invoke(["compare", str(reports), "--out", str(settings.out / "trend.html")]) or code
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
