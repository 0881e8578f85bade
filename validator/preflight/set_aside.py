"""The files of cases that the laboratory excluded. They are measured where they can be, and raise no problem."""

from dataclasses import replace

from validator.errors import ScanError
from validator.features import Bag
from validator.preflight.checks import Checked, open_scans
from validator.profile import Tiling
from validator.runtime.machine import Machine
from validator.runtime.progress import Progress
from validator.study import Study


def with_set_aside(checked: Checked, study: Study, tiling: Tiling, machine: Machine, progress: Progress) -> Checked:
    """Add their surveys or bags. Features that another encoder or tiling made are of no use."""
    if not study.set_aside:
        return checked
    opened = open_scans({study.kind: study.set_aside}, tiling, machine, progress)
    usual = {(bag.width, bag.fingerprint, bag.tiling) for bag in checked.bags.values() if isinstance(bag, Bag)}
    bags = opened.bags
    for scan, bag in bags.items():
        if isinstance(bag, Bag) and (bag.width, bag.fingerprint, bag.tiling) not in usual:
            bags[scan] = ScanError(scan.path, "It was not made as the study's other files were.", "Extract it again.")
    return replace(checked, surveys=checked.surveys | opened.surveys, bags=checked.bags | bags)
