"""Which measurements moved between runs by more than sampling error."""

from collections.abc import Iterator, Sequence
from math import hypot
from statistics import NormalDist
from typing import Literal

from validator.profile import METRICS
from validator.profile.load import find_departures
from validator.report.compare.model import Drift, Row, cases_of, encoder_name, successor
from validator.results import Results
from validator.results.site import Equipment
from validator.results.verdict import Measurement
from validator.wording import counted, listed

_NOT_A_SETTING = {"scanned"}
_WORDS = {"serial": "serial number", "last_service": "last service"}

FALSE_ALARM_RATE = 0.05
_BOUND_Z = NormalDist().inv_cdf(0.95)


def scanner_changes(before: Results, after: Results) -> Iterator[str]:
    earlier_name = {name: name for name in after.scanners if name in before.scanners}
    for was, now in successor(before, after).items():
        earlier_name[now] = was
        if was != now:
            yield f"The candidate is {now}; it was {was}. They have one serial number, and are one series."
    if added := [name for name in after.scanners if name not in earlier_name]:
        yield f"Scanners added: {listed(added)}."
    if removed := [name for name in before.scanners if name not in earlier_name.values()]:
        yield f"Scanners no longer included: {listed(removed)}."
    if before.reference != after.reference:
        yield f"The reference is {after.reference or 'none'}; it was {before.reference or 'none'}."
    for name, earlier in earlier_name.items():
        if before.correction_hashes(earlier) != after.correction_hashes(name):
            yield f"The verdict is on {after.named(name)}; it was on {before.named(earlier)}."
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


def change_z(before: Measurement, after: Measurement) -> float | None:
    """Return (after − before) / √(se_before² + se_after²), or None where either has no bound to tell its error by.

    Bounds are not symmetric, so each error is taken from the bound that faces the other estimate, as in Zou and
    Donner's method of variance estimates recovery. The runs count as independent. With the same control slides in
    both they are positively correlated, and the test errs on the side of silence.
    """
    if before.estimate is None or after.estimate is None:
        return None
    rose = after.estimate >= before.estimate
    facing_before, facing_after = (before.upper, after.lower) if rose else (before.lower, after.upper)
    if facing_before is None or facing_after is None:
        return None
    error = hypot(facing_before - before.estimate, facing_after - after.estimate) / _BOUND_Z
    return (after.estimate - before.estimate) / error if error > 0 else None


def find_drifts(rows: Sequence[Row], report_ids: Sequence[str], run: int) -> tuple[tuple[Drift, ...], int]:
    """Return a run's changes beyond sampling error, largest first, and how many comparisons were made.

    Each measurement is compared with its previous value, for a sudden change, and with its first, for a slow one.
    The false-alarm rate is divided among all those comparisons (Bonferroni), so it holds for the run as a whole.
    """
    changes = [_changes(row, report_ids, run) for row in rows]
    tested = sum(map(len, changes))
    critical = NormalDist().inv_cdf(1 - FALSE_ALARM_RATE / (2 * max(tested, 1)))
    beyond = [[change for change in found if abs(change.z) > critical] for found in changes]
    return tuple(sorted((found[0] for found in beyond if found), key=lambda drift: -abs(drift.z))), tested


def _changes(row: Row, report_ids: Sequence[str], run: int) -> list[Drift]:
    after = row.values[run]
    known = [index for index, value in enumerate(row.values[:run]) if value and value.estimate is not None]
    changes = []
    for index in dict.fromkeys(known[-1:] + known[:1]):
        before = row.values[index]
        if before and after and before.estimate is not None and after.estimate is not None:
            z = change_z(before, after)
            if z is not None:
                changes.append(
                    Drift(
                        metric=row.metric,
                        scanners=row.scanners,
                        task=row.task,
                        since=report_ids[index],
                        before=before.estimate,
                        after=after.estimate,
                        z=z,
                        direction=_direction(row.metric, before.estimate, after.estimate),
                    )
                )
    return changes


def _direction(metric: str, before: float, after: float) -> Literal["better", "worse", "neutral"]:
    was, now = METRICS[metric].shortfall(before), METRICS[metric].shortfall(after)
    return "neutral" if was is None or now is None else "better" if now < was else "worse"
