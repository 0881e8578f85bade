"""Imported feature files: each must be sound, and all must come from one encoder."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

from validator.encoders.catalogue import listed_name
from validator.errors import Problem, ScanError
from validator.features import Bag, TileSize, inspect_bag
from validator.profile import Tiling
from validator.runtime.machine import Machine
from validator.runtime.progress import Progress
from validator.runtime.resources import cpu_count
from validator.runtime.watch import refuse_if_lost
from validator.study import Scan
from validator.wording import counted, listed

NAMED_SINGLY = 25
_OTHER_NAME = 'It names the encoder "{}", and most files "{}".'
_ONE_ENCODER = "Extract every slide with the same encoder and settings."


def inspect_bags(scans: Sequence[Scan], machine: Machine, progress: Progress) -> dict[Scan, Bag | ScanError]:
    if not scans:
        return {}
    with progress.stage("Checking features", len(scans), "files") as advance:

        def inspect(scan: Scan) -> Bag | ScanError:
            try:
                return inspect_bag(scan.path)
            except ScanError as error:
                return error
            finally:
                advance(1)

        with ThreadPoolExecutor(machine.workers or min(cpu_count(), 8)) as threads:
            outcomes = {}
            for scan, outcome in zip(scans, threads.map(inspect, scans), strict=True):
                if isinstance(outcome, ScanError):
                    refuse_if_lost(scan.path)
                outcomes[scan] = outcome
    return outcomes | _stray_zeros(outcomes)


def _stray_zeros(outcomes: Mapping[Scan, Bag | ScanError]) -> dict[Scan, ScanError]:
    """A few bags of zeros are failed extractions. Most of a scanner's are a collapse, which the report must show."""
    bags = {scan: bag for scan, bag in outcomes.items() if isinstance(bag, Bag)}
    zeros = [scan for scan, bag in bags.items() if not bag.mean.any()]
    total = Counter((scan.scanner, scan.date) for scan in bags)
    empty = Counter((scan.scanner, scan.date) for scan in zeros)
    return {
        scan: ScanError(scan.path, "The features are all zero.", "Extract this slide again.")
        for scan in zeros
        if 2 * empty[scan.scanner, scan.date] < total[scan.scanner, scan.date]
    }


def mixed_features(outcomes: Mapping[Scan, Bag | ScanError], tiling: Tiling) -> list[Problem]:
    """Features of different encoders differ whatever the scanner, so a study of them is refused."""
    bags = {scan: bag for scan, bag in outcomes.items() if isinstance(bag, Bag)}
    problems = (
        _odd(bags, lambda bag: bag.width, "Its features are {} wide, and those of most files {}.")
        or _odd(bags, _level, "It holds {}, and most files hold {}.")
        or _odd(bags, lambda bag: bag.fingerprint, "It was made with another encoder or weights than most files.")
        or _odd(bags, lambda bag: bag.precision, "It was computed in {}, and most files in {}.")
        or _odd(bags, lambda bag: bag.tiling, "It was made with other tile settings than most files.")
        or _other_tiling(bags, tiling)
        or _unlike_tiles(bags)
    )
    # Each tool has its own names for the encoders.
    tools = Counter(bag.tool for bag in bags.values())
    for tool in () if problems else tools:
        own = {scan: bag for scan, bag in bags.items() if bag.tool == tool and not bag.fingerprint}
        problems += _odd(own, lambda bag: bag.encoder_name, _OTHER_NAME)
    if len(tools) > 1:
        problems = problems or _odd(bags, lambda bag: listed_name(bag.encoder_name), _OTHER_NAME)
        odd = min(bags.values(), key=lambda bag: tools[bag.tool])
        cause = f"The features are in the layouts of {' and '.join(tools)}, which cut tiles in different ways."
        problems.append(Problem(str(odd.path), None, cause, "Extract every slide with one tool.", "warning"))
    return problems


def _level(bag: Bag) -> str | None:
    """A slide encoder can have the width of its tile encoder, as TITAN has. A single row may be of either kind."""
    return "one vector for the slide" if bag.slide_level else "tiles" if bag.n_tiles > 1 else None


def _other_tiling(bags: Mapping[Scan, Bag], tiling: Tiling) -> list[Problem]:
    """The report states the profile's tiling, so features known to be cut otherwise cannot stand for it."""
    for scan, bag in bags.items():
        if bag.tiling and bag.tiling != tiling:
            made = ", ".join(f"{key}: {value}" for key, value in bag.tiling if value != getattr(tiling, key))
            cause = f"The features were extracted with the tiling {{{made}}}, which is not the profile's."
            fix = "Use the profile that they were extracted with, or extract them again with this one."
            return [Problem(str(scan.path), scan.scanner, cause, fix, "error")]
    return []


def _unlike_tiles(bags: Mapping[Scan, Bag]) -> list[Problem]:
    """Tiles of another size give other features, and the difference would be put down to the scanner."""
    groups: dict[TileSize, list[Scan]] = {}
    for scan, bag in bags.items():
        if bag.tile_size:
            groups.setdefault(bag.tile_size, []).append(scan)

    def described(size: TileSize) -> str:
        places = listed(dict.fromkeys(scan.scanner or "the training cohort" for scan in groups[size]))
        return f"{size} in {counted(len(groups[size]), 'file')} of {places}"

    for usual, odd in combinations(sorted(groups, key=lambda size: -len(groups[size])), 2):
        if not usual.fits(odd) or usual.overlap_px != odd.overlap_px:
            cause = f"The tiles are {described(odd)}, such as this one, and {described(usual)}."
            return [Problem(str(groups[odd][0].path), groups[odd][0].scanner, cause, _ONE_ENCODER, "error")]
    return []


def _odd(bags: Mapping[Scan, Bag], trait: Callable[[Bag], Hashable], cause: str) -> list[Problem]:
    """Name the files that differ from most in a trait. One that does not state it differs from none."""
    stated = {scan: value for scan, bag in bags.items() if (value := trait(bag)) is not None}
    if len(set(stated.values())) < 2:
        return []
    ((usual, _),) = Counter(stated.values()).most_common(1)
    problems = [
        Problem(str(scan.path), scan.scanner, cause.format(value, usual), _ONE_ENCODER, "error")
        for scan, value in stated.items()
        if value != usual
    ]
    if rest := problems[NAMED_SINGLY:]:
        more = f"{rest[0].reason} So it is with {counted(len(rest) - 1, 'more file')}."
        return [*problems[:NAMED_SINGLY], Problem(rest[0].file, rest[0].scanner, more, _ONE_ENCODER, "error")]
    return problems
