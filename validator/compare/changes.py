"""What else differs between two runs, a sentence each. A moved number may have any of these as its cause."""

from collections.abc import Iterator

from validator.compare.rows import cases_of, encoder_name, successor
from validator.profile.departures import find_departures
from validator.report.numbers import counted, listed
from validator.results import Results
from validator.results.site import Equipment

_NOT_A_SETTING = {"scanned"}
_WORDS = {"serial": "serial number", "last_service": "last service"}


def scanner_changes(before: Results, after: Results) -> Iterator[str]:
    earlier_name = {name: name for name in after.scanners if name in before.scanners}
    for was, now in successor(before, after).items():
        earlier_name[now] = was
        if was != now:
            yield f"The candidate is {now}; it was {was}. The two are drawn as one series."
    if added := [name for name in after.scanners if name not in earlier_name]:
        yield f"Scanners added: {listed(added)}."
    if removed := [name for name in before.scanners if name not in earlier_name.values()]:
        yield f"Scanners no longer included: {listed(removed)}."
    if before.reference != after.reference:
        yield f"The reference is {after.reference or 'none'}; it was {before.reference or 'none'}."
    for name, earlier in earlier_name.items():
        old, new = _facts(before.equipment.get(earlier)), _facts(after.equipment.get(name))
        for fact in old | new:
            if old.get(fact) != new.get(fact):
                yield f"{name}: {fact} is {new.get(fact, 'not stated')}; it was {old.get(fact, 'not stated')}."


def scan_changes(before: Results, after: Results) -> Iterator[str]:
    """A new baseline, or old scans given again, would each make a scanner that has drifted look steady."""
    earlier = {item.sha256 for item in before.provenance.inputs}
    for name in after.scanners:
        old = [item.sha256 in earlier for item in after.provenance.inputs if item.scanner == name]
        if name != after.reference and any(old):
            yield f"{name}: the run before had the very same file for {sum(old)} of {counted(len(old), 'scan')}."
        elif name == after.reference == before.reference and not all(old):
            yield f"{name}, the reference: the file is new for {old.count(False)} of {counted(len(old), 'scan')}."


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


def model_changes(before: Results, after: Results) -> Iterator[str]:
    old, new = before.encoder, after.encoder
    if before.study.input == after.study.input == "scores":
        earlier, later = (results.study.product or "not stated" for results in (before, after))
        if earlier != later:
            yield f"The product is {later}; it was {earlier}."
    elif encoder_name(before) != encoder_name(after):
        yield (
            f"The encoder is {encoder_name(after)}; it was {encoder_name(before)}. "
            "Distances from different encoders are not on one scale."
        )
    elif old and new and old.weights_sha256 != new.weights_sha256:
        yield f"The encoder's weights changed, from {old.weights_sha256[:12]} to {new.weights_sha256[:12]} (SHA-256)."
    elif old and new and old.fingerprint != new.fingerprint:
        yield "The encoder's preprocessing or pooling changed."
    if old and new and old.precision != new.precision:
        yield f"The precision is {new.precision}; it was {old.precision}."
    old_heads = {head.task: head.weights_sha256 for head in before.heads}
    if tasks := [head.task for head in after.heads if old_heads.get(head.task) not in (None, head.weights_sha256)]:
        yield f"The weights of the heads changed for {listed(tasks)}."
    for task in sorted(before.tasks.keys() & after.tasks.keys()):
        was, now = before.tasks[task].threshold, after.tasks[task].threshold
        if was != now:
            yield f"The threshold of {task} is {now:g}; it was {was:g}."


def protocol_changes(before: Results, after: Results) -> Iterator[str]:
    old, new = _settings(before), _settings(after)
    yield from (f"The {name} is {new[name]}; it was {old[name]}." for name in old if old[name] != new[name])
    for change in find_departures(before.profile, after.profile):
        remark = " That makes a pass easier." if change.relaxation else ""
        yield f"In the profile, {change.key} is {change.now}; it was {change.was}.{remark}"
    yield from _case_changes(before, after)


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
    old, new = cases_of(before), cases_of(after)
    if old and new and old.isdisjoint(new):
        yield (
            f"The runs share no case ({len(old)} then, {len(new)} now), "
            "or were written to different output folders, which give the same slide different pseudonyms."
        )
    elif old != new:
        yield f"The cases changed: {len(new - old)} added, {len(old - new)} removed, {len(old & new)} in both."
    labels = {item.case: item.labels for item in before.figures.cases}
    if relabelled := sum(labels.get(item.case, item.labels) != item.labels for item in after.figures.cases):
        yield f"The labels of {counted(relabelled, 'case')} changed."
    if len(before.exclusions) != len(after.exclusions):
        yield f"Excluded scans: {len(after.exclusions)}; there were {len(before.exclusions)}."
