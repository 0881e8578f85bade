"""Who and what is in the study: the scanners, the cases, and the cases that a scanner lacks."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from validator.study.config import StudyConfig
from validator.study.model import Loss, ScoreTable
from validator.study.names import Lookalikes, difference
from validator.study.problems import Problems, listed
from validator.yamlfile import suggestion

Key = tuple[str, str]  # scanner, slide id


def _no_such_scanner(name: str, scanners: Collection[str]) -> tuple[str, str]:
    near = Lookalikes(scanners).of(name)
    hint = f'Did you mean "{near}"?' if near else suggestion(name, sorted(scanners))
    return f'There are no data from a scanner "{name}".', hint or f"The scanners are {listed(sorted(scanners), 32)}."


def find_repeats(config: StudyConfig, scanners: Collection[str], source: Path, problems: Problems) -> dict[str, str]:
    repeats = {}
    for name, entry in sorted(config.scanners.items()):
        place = f"{source}, scanners.{name}"
        if name not in scanners:
            problems.error(place, *_no_such_scanner(name, scanners))
        elif entry.repeat_of is None:
            continue
        elif entry.repeat_of not in scanners:
            problems.error(f"{place}.repeat_of", *_no_such_scanner(entry.repeat_of, scanners))
        elif config.scanner(entry.repeat_of).repeat_of:
            cause = f'"{entry.repeat_of}" is itself a rescan.'
            problems.error(f"{place}.repeat_of", cause, "Name the scanner of the first scans.")
        else:
            repeats[name] = entry.repeat_of
    return repeats


def find_reference(
    name: str | None, source: str, scanners: Collection[str], repeats: dict[str, str], problems: Problems
) -> str | None:
    if name and name not in scanners:
        problems.error(source, *_no_such_scanner(name, scanners))
    elif name in repeats:
        problems.error(source, f'"{name}" is a rescan, so it cannot be the reference.', f'Name "{repeats[name]}".')
    else:
        return name
    return None


def refuse_unknown_ids(config: StudyConfig, slide_ids: Collection[str], source: Path, problems: Problems) -> None:
    for section, entries in (("exclusions", config.exclusions), ("findings", config.findings)):
        unknown = [name for name in entries if name not in slide_ids]
        lookalikes = Lookalikes(slide_ids if unknown else ())
        for name in unknown:
            meant = lookalikes.of(name)
            fix = f'Did you mean "{meant}"?' if meant else "Write the id as the scans have it, or remove the entry."
            problems.error(f"{source}, {section}", f'No scanner has a slide "{name}".', fix)


def query_spellings(received: Collection[Key], source: Path, problems: Problems) -> None:
    """Names that differ only in case are never joined, and never left apart without a word."""
    for what, own, other in (("scanner", 0, 1), ("slide", 1, 0)):
        spellings: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for key in received:
            spellings[key[own].casefold()][key[own]].add(key[other])
        for _, group in sorted(item for item in spellings.items() if len(item[1]) > 1):
            first, second = sorted(group)[:2]
            cause = f"The {what}s {difference(first, second)}"
            fix = f"If they are one {what}, spell it one way. If they are two, give one another name."
            # Two slides that every scanner has are plainly two.
            plainly_two = what == "slide" and len(group[first]) > 1 and group[first] == group[second]
            (problems.warn if plainly_two else problems.error)(source, cause, fix)


def gaps_in_scores(tables: dict[str, ScoreTable], scanners: Sequence[str]) -> dict[Key, str]:
    """Return why a scan that has some score is lost: it lacks a task for which another scanner scored the case.

    Otherwise a product could fail on a scanner's hardest cases in one task, and no exclusion would show it.
    """
    gaps = {}
    for name, table in tables.items():
        for slide_id in {slide_id for _, slide_id in table.probabilities}:
            for scanner in scanners:
                if (scanner, slide_id) not in table.probabilities:
                    gaps[scanner, slide_id] = f"There is no score for the task {name} on this scanner."
    return gaps


def find_losses(
    scanners: Sequence[str],
    slide_ids: Sequence[str],
    usable: Collection[Key],
    missing: str,
    gaps: dict[Key, str],
    exclusions: dict[str, str],
) -> tuple[Loss, ...]:
    losses = []
    for scanner in scanners:
        for slide_id in slide_ids:
            if slide_id in exclusions:
                losses.append(Loss(slide_id, scanner, exclusions[slide_id], declared=True))
            elif (scanner, slide_id) not in usable:
                losses.append(Loss(slide_id, scanner, missing))
            elif (scanner, slide_id) in gaps:
                losses.append(Loss(slide_id, scanner, gaps[scanner, slide_id]))
    return tuple(losses)
