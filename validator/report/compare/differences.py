"""What differs between two runs of one study besides the encoder, and so could make a comparison unfair."""

from collections.abc import Iterator

from validator.profile.load import find_departures
from validator.results import Results
from validator.results.site import Equipment
from validator.wording import counted

_NOT_A_SETTING = {"scanned"}
_WORDS = {"serial": "serial number", "last_service": "last service"}


def differences(before: Results, after: Results) -> list[str]:
    return [*_scanner_changes(before, after), *_protocol_changes(before, after), *_case_changes(before, after)]


def _scanner_changes(before: Results, after: Results) -> Iterator[str]:
    for name in after.scanners:
        if before.correction_hashes(name) != after.correction_hashes(name):
            yield f"The verdict is on {after.named(name)}; it was on {before.named(name)}."
        old, new = _facts(before.equipment.get(name)), _facts(after.equipment.get(name))
        for fact in old | new:
            if old.get(fact) != new.get(fact):
                yield f"{name}: {fact} is {new.get(fact, 'not stated')}; it was {old.get(fact, 'not stated')}."


def _facts(equipment: Equipment | None) -> dict[str, str]:
    if equipment is None:
        return {}
    declared = {(key, "declared"): value for key, value in equipment.declared.items()}
    read = {(key, "from the files"): " / ".join(sorted(values)) for key, values in equipment.from_files.items()}
    facts = {
        f"{_WORDS.get(key, key.replace('_', ' '))} ({source})": value
        for (key, source), value in (declared | read).items()
        if key not in _NOT_A_SETTING
    }
    if equipment.mpp:
        facts["resolution"] = " to ".join(dict.fromkeys(f"{mpp:.3f}" for mpp in equipment.mpp)) + " µm/px"
    if equipment.with_icc_profile is not None:
        facts["the colour profile"] = "present" if equipment.with_icc_profile else "absent"
    return facts


def _protocol_changes(before: Results, after: Results) -> Iterator[str]:
    old, new = _settings(before), _settings(after)
    yield from (f"The {name} is {new[name]}; it was {old[name]}." for name in old if old[name] != new[name])
    for change in find_departures(before.profile, after.profile):
        remark = " That makes a pass easier." if change.relaxation else ""
        yield f"In the profile, {change.key} is {change.now}; it was {change.was}.{remark}"


def _settings(results: Results) -> dict[str, str]:
    return {
        "profile": f"{results.profile.name} version {results.profile.version}",
        "input": results.study.input,
        "source of the heads": results.head_source.replace("_", " "),
        "release of validator": results.provenance.version,
        "version of the verdict rules": str(results.rules),
        "computing device": results.provenance.device,
        "seed": str(results.provenance.seed),
    }


def _case_changes(before: Results, after: Results) -> Iterator[str]:
    old, new = _cases(before), _cases(after)
    if old and new and old.isdisjoint(new):
        yield (
            f"The runs share no case ({len(old)} then, {len(new)} now), "
            "or were written to different output folders, which give the same slide different pseudonyms."
        )
    elif old != new:
        yield f"The cases changed: {len(new - old)} added, {len(old - new)} removed, {len(old & new)} in both."
    labels = {item.case: item.labels for item in before.figures.cases}
    relabelled = sum(labels.get(item.case, item.labels) != item.labels for item in after.figures.cases)
    if relabelled:
        yield f"The labels of {counted(relabelled, 'case')} changed."
    if len(before.exclusions) != len(after.exclusions):
        yield f"Excluded scans: {len(after.exclusions)}; there were {len(before.exclusions)}."


def _cases(results: Results) -> set[str]:
    return {item.case for item in results.figures.cases} | {item.case for item in results.exclusions if item.scanner}
