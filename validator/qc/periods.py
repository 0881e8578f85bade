"""From what was measured on each scan to the periods of the record. No control leaves them without its reason."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from math import prod

import numpy as np

from validator.acceptance.control_charts import Floats, Mask
from validator.acceptance.control_status import examine
from validator.extraction import Features
from validator.profile import Profile
from validator.qc.copies import BY_CHANCE, Original
from validator.qc.embedding import excess_distances
from validator.qc.pixels import PIXELS
from validator.qc.roster import Glass, Roster
from validator.qc.scores import Output, Scored, outputs_of
from validator.qc.validation import Validated
from validator.results.control import Chart, Period, Visit
from validator.study import Scan
from validator.study.controls import Controls, ControlScan, Occasion
from validator.study.pseudonyms import Pseudonyms
from validator.wording import listed

EARLY_DAYS = 14  # after a validation, within which a rescan may join a target
_DAYS_TO_FILE = 7  # between a scan and the date of its folder

Pixels = Mapping[Scan, Mapping[str, float]]


def unusable(controls: Controls, features: Features, stated: Iterable[Scored]) -> dict[ControlScan, str]:
    """Return why a scan that was received counts as missing. A copy of an earlier scan would always be in control."""
    found = {key: features.failures[scan].cause for key, scan in controls.scans.items() if scan in features.failures}
    firsts: dict[str, ControlScan] = {}
    for key, scan in sorted(controls.scans.items(), key=lambda item: item[0][0][1:]):
        first = firsts.setdefault(features.digests[scan], key) if scan in features.digests else key
        if first != key:
            found[key] = f"It is a copy of a scan from {first[0]}."
    for scored in stated:
        for output in () if scored.calls_only else outputs_of(scored):
            found = dict(_copied_scores(output)) | found
    return found


def _copied_scores(output: Output) -> Iterator[tuple[ControlScan, str]]:
    """Find a visit that repeats another's scores, though they vary by so many steps that chance could not do it."""
    visits: dict[Occasion, dict[str, float]] = {}
    series: dict[tuple[str, str], set[float]] = {}
    for occasion, slide_id in sorted(output.scored.rows):
        value = output.given(output.scored.rows[occasion, slide_id])
        visits.setdefault(occasion, {})[slide_id] = value
        series.setdefault((occasion.scanner, slide_id), set()).add(value)
    gaps = {key: float(np.median(np.diff(sorted(values)))) for key, values in series.items() if len(values) > 2}
    firsts: dict[object, Occasion] = {}
    step = output.step
    for occasion, values in sorted(visits.items(), key=lambda item: item[0][1:]):
        first = firsts.setdefault(tuple(values.items()), occasion)
        keys = [(occasion.scanner, slide_id) for slide_id in values]
        chance = prod(min(step / gaps[key] / len(series[key]), 1) for key in keys if key in gaps)
        if first != occasion and chance < BY_CHANCE:
            yield from (((occasion, name), f"The scores are a copy of those from {first}.") for name in values)


@dataclass(frozen=True)
class Measured:
    """All that was found of the control scans."""

    controls: Controls
    features: Features
    scored: Sequence[Scored]
    lost: Mapping[ControlScan, str]
    names: Pseudonyms
    profile: Profile  # for the limits, where there is no validation


@dataclass(frozen=True)
class Stretch:
    """The visits of one scanner under one validation or none, and how they become a period of the record."""

    measured: Measured
    roster: Roster
    validation_id: str | None
    validated: Validated | None
    earlier: Period | None  # the same period, as the last record had it
    withdrawn: frozenset[str]  # the controls that study.yaml says were replaced
    sealed: Sequence[Original]  # the scanner's visits in all the earlier records

    @cached_property
    def _labels(self) -> list[str]:
        return [glass.label(self.measured.names) for glass in self.roster.glass]

    @cached_property
    def _keys(self) -> list[list[ControlScan | None]]:
        """By visit, then by control."""
        by_control = [self.roster.scans(glass) for glass in self.roster.glass]
        visits = range(len(self.roster.owed))
        return [[None if own[at] in self.measured.lost else own[at] for own in by_control] for at in visits]

    def _scan(self, key: ControlScan | None) -> Scan | None:
        return self.measured.controls.scans.get(key) if key and key not in self.measured.lost else None

    @cached_property
    def _scans(self) -> dict[tuple[int, int], Scan]:
        """By the places of its visit and its control."""
        places = {(visit, at): self._scan(key) for visit, keys in enumerate(self._keys) for at, key in enumerate(keys)}
        return {place: scan for place, scan in places.items() if scan}

    @cached_property
    def _embedding(self) -> tuple[Floats, dict[int, Scan], list[bool]]:
        """The chart's values, each control's target scan, and whether each visit was rough."""
        shape, features = (len(self._keys), len(self._labels)), self.measured.features
        if not self._scans:
            return np.full(shape, np.nan), {}, [False] * shape[0]
        width = features.bags[next(iter(self._scans.values()))].width
        means, pinned = np.full((*shape, width), np.nan), np.zeros(shape, bool)
        for (visit, at), scan in self._scans.items():
            means[visit, at] = features.bags[scan].mean
            pinned[visit, at] = features.digests[scan] == self._earlier_scans.get(self._labels[at])
        values, firsts, rough = excess_distances(means, pinned, self._alarmed_by_scores())
        return values, {int(at): self._scans[visit, at] for visit, at in np.argwhere(firsts)}, rough.tolist()

    def _alarmed_by_scores(self) -> Mask:
        visits = [Visit(**occasion.moment.model_dump()) for occasion in self.roster.owed]
        so_far = Period(
            validation=None,
            began=visits[0].moment,
            controls=self._labels,
            anchored=(),
            visits=visits,
            charts=self._score_charts,
        )
        return np.array([visit.status == "out_of_control" for visit in examine(so_far).visits])

    @cached_property
    def _score_charts(self) -> dict[str, Chart]:
        return {output.key: self._score_chart(output) for output in self._outputs}

    @property
    def _earlier_scans(self) -> dict[str, str]:
        return self.earlier.first_scans if self.earlier else {}

    def firsts(self) -> dict[Scan, Scan]:
        """Return, for each usable scan, the target scan of its control."""
        _, targets, _ = self._embedding
        return {scan: targets.get(at, scan) for (_, at), scan in self._scans.items()}

    @cached_property
    def _outputs(self) -> list[Output]:
        """Those that this scanner has a value of, or that its validation judged."""
        found: list[Output] = []
        for scored in self.measured.scored:
            has_values = any(key in scored.rows for keys in self._keys for key in keys)
            if has_values or (self.validated and self.validated.has_results_of(scored)):
                found += outputs_of(scored, with_calls=bool(self.validated and self.validated.by_calls(scored)))
        return found

    def period(self, pixels: Pixels) -> Period:
        charts = dict(self._score_charts)
        anchored = {label for chart in charts.values() for label in self._having(chart.validated)}
        distances, targets, _ = self._embedding
        digests = {self._labels[at]: self.measured.features.digests[scan] for at, scan in targets.items()}
        if self.validated:
            anchored |= {label for label, digest in digests.items() if (label, digest) in self.validated.scans}
        if any(occasion in self.measured.controls.folders for occasion in self.roster.owed):
            zeros = [0.0] * len(self._labels)
            title = "Embedding: distance beyond a rescan's"
            charts["embedding"] = self._chart(title, "allowances", "embedding", 1, distances, carried=zeros)
        for name, measure in PIXELS.items() if pixels and self._scans else ():
            values = np.full(distances.shape, np.nan)
            for place, scan in self._scans.items():
                values[place] = pixels[scan][name]
            charts[name] = self._chart(measure.title, measure.unit, "pixels", measure.allowance, values)

        first = next(iter(self.roster.owed)).moment
        began = min([first, self.earlier.began if self.earlier else first], key=lambda moment: moment.order)
        visits = [self._visit(at, occasion, began.date, pixels) for at, occasion in enumerate(self.roster.owed)]
        visits[-1] = visits[-1].model_copy(update={"missing": visits[-1].missing | self._gone(digests)})
        return Period(
            validation=self.validation_id,
            began=began,
            controls=self._labels,
            anchored=sorted(anchored),
            first_scans=digests | self._earlier_scans,
            visits=visits,
            charts=charts,
        )

    def _having(self, values: Sequence[float | None]) -> list[str]:
        return [label for label, value in zip(self._labels, values, strict=True) if value is not None]

    def _chart(
        self, title: str, unit: str, family: str, allowance: float | None, values: Floats, **more: object
    ) -> Chart:
        nothing = [None] * len(self._labels)
        usual = {"validated": nothing, "carried": nothing, "coarse": [0] * len(nothing)}
        stored = [_stored(row) for row in values]
        return Chart(title=title, unit=unit, family=family, allowance=allowance, values=stored, **(usual | more))

    def _score_chart(self, output: Output) -> Chart:
        validated, step, scored = self.validated, output.step, output.scored
        given = np.array([[output.given(self._rows(scored, key)) for key in keys] for keys in self._keys])
        results = validated.given(output) if validated else {}
        in_validation = output.charted(np.array([results.get(label, np.nan) for label in self._labels]), step)
        values = output.charted(given.reshape(len(self._keys), len(self._labels)), step)
        carried = np.where(np.isnan(in_validation), self._carried(output.key), np.nan)

        profile = validated.results.profile if validated else self.measured.profile
        allowance = output.allowance(profile, validated.scale_unit(scored.name) if validated else 1)
        known = np.vstack([in_validation, carried, values])
        rounding = output.rounding(known[np.isfinite(known).argmax(axis=0), np.arange(known.shape[1])], step)
        return self._chart(
            output.title,
            output.unit,
            "call" if output.scale == "call" else "score",
            allowance,
            values,
            spread=validated.spread(output, step, allowance) if validated and allowance else None,
            classes=scored.task.classes if output.scale == "call" else (),
            validated=_stored(in_validation),
            carried=_stored(carried),
            coarse=_stored(np.where(rounding > min(allowance or np.inf, 1.9), rounding, 0)),
        )

    def _rows(self, scored: Scored, key: ControlScan | None) -> Floats | None:
        rows = scored.rows.get(key) if key else None
        return self.validated.corrected(scored, rows) if self.validated and rows is not None else rows

    @cached_property
    def _earlier_targets(self) -> dict[str, dict[str, float]]:
        if not self.earlier:
            return {}
        controls, watches = self.earlier.controls, examine(self.earlier).watches
        return {key: dict(zip(controls, watch.targets.tolist(), strict=True)) for key, watch in watches.items()}

    def _carried(self, key: str) -> Floats:
        """A target that was sealed stays, whatever becomes of the visit that gave it."""
        targets = self._earlier_targets.get(key, {})
        return np.array([targets.get(label, np.nan) for label in self._labels])

    def _gone(self, digests: Mapping[str, str]) -> dict[str, str]:
        """Return the controls of the last record that cannot be followed, because of what has left the data."""
        if not self.earlier:
            return {}
        owed = set(self.earlier.visits[-1].missing)
        for chart in self.earlier.charts.values():
            owed |= {
                label for label, value in zip(self.earlier.controls, chart.values[-1], strict=True) if value is not None
            }
        absent = {label for label in owed - set(self._labels) if label.partition(" ")[0] not in self.withdrawn}
        gone = dict.fromkeys(sorted(absent), "The last record had it. Restore it, or declare its replacement.")
        still_owed = {glass.label(self.measured.names) for glass in list(self.roster.owed.values())[-1]}
        for label, digest in self._earlier_scans.items():
            if label in still_owed and digests.get(label) != digest:
                gone[label] = "Its first scan, which is its target, has left the data. Restore it."
        return gone

    def _visit(self, at: int, occasion: Occasion, began: date, pixels: Pixels) -> Visit:
        missing, doubts = {}, []
        for glass in sorted(self.roster.owed[occasion]):
            label, scan = glass.label(self.measured.names), self._scan((occasion, glass.slide_id))
            reason = self._why_missing(occasion, glass)
            if reason:
                missing[label] = reason
            if glass in self.roster.added[occasion]:
                doubts.append(f"{label} is a new control, and study.yaml declares no replacement by it.")
            if scan and pixels:
                doubts += self._doubts_of_slide(scan, label, occasion.day, pixels)
        missing = dict(self._copies(at, occasion)) | missing
        _, _, rough = self._embedding
        if rough[at]:
            doubts.append("Rescans move the embeddings so far that a change could hide. Choose larger controls.")
        validated_on = self.validated.results.created.date() if self.validated else None
        early = validated_on is not None and occasion.day <= min(validated_on, began) + timedelta(EARLY_DAYS)
        idle = self._idle(at, rough[at])
        return Visit(**occasion.moment.model_dump(), early=early, missing=missing, doubts=doubts, idle=idle)

    def _idle(self, at: int, rough: bool) -> list[str]:
        """The validation's own scans only repeat it, and rough embeddings need a score beside them."""
        if rough and not self._score_charts:
            return self._labels
        return sorted({label for original in self._validation for label in self._repeated(at, original)})

    @cached_property
    def _validation(self) -> list[Original]:
        if not self.validated:
            return []
        values = {key: dict(zip(self._labels, one.validated, strict=True)) for key, one in self._score_charts.items()}
        scans = frozenset(digest for _, digest in self.validated.scans)
        return [Original("the validation", self.validated.scanned_by, values, scans)]

    @cached_property
    def _steps(self) -> dict[str, Floats]:
        """By chart of a score, the size of each value's last digit."""
        values = {key: np.array(chart.values, float) for key, chart in self._score_charts.items()}
        return {one.key: one.last_digit(values[one.key]) for one in self._outputs if one.scale != "call"}

    def _copies(self, at: int, occasion: Occasion) -> Iterator[tuple[str, str]]:
        visits = [one.moment for one in self.roster.owed]
        for original in reversed([*self.sealed, *self._validation]):
            if original.is_older_than(occasion.moment, visits):
                for label in self._repeated(at, original):
                    yield label, f"It is a copy from {original.title}, and no new scan."

    def _repeated(self, at: int, original: Original) -> Iterator[str]:
        """Yield the controls of a visit whose files or scores the original already has."""
        for label, scan in zip(self._labels, map(self._scan, self._keys[at]), strict=True):
            if scan and self.measured.features.digests[scan] in original.scans:
                yield label
        for key, steps in self._steps.items():
            chart = self._score_charts[key]
            values = dict(zip(self._labels, chart.values[at], strict=True))
            yield from original.repeated_in(key, chart, values, steps[at])

    def _why_missing(self, occasion: Occasion, glass: Glass) -> str | None:
        key = occasion, glass.slide_id
        has_folders = any(one in self.measured.controls.folders for one in self.roster.owed)
        unscored = dict.fromkeys(
            one.scored.task.title or one.scored.name
            for one in self._outputs
            if key not in one.scored.rows and key not in one.scored.not_called_for
        )
        if key in self.measured.lost:
            return self.measured.lost[key]
        if has_folders and not self._scan(key):
            return "There is no scan of it."
        if unscored or not (self._outputs or has_folders):
            return (
                f"There is no score for {listed(unscored)}."
                if len(self.measured.scored) > 1 and unscored
                else "There is no score."
            )
        return None

    def _doubts_of_slide(self, scan: Scan, label: str, day: date, pixels: Pixels) -> Iterator[str]:
        if np.isnan(pixels[scan]["sharpness"]):
            yield f"{label} could not be laid over its first scan. Is it the same glass?"
        stated = self.measured.features.surveys[scan].description.scanned
        if stated and abs((date.fromisoformat(stated) - day).days) > _DAYS_TO_FILE:
            yield f"The file of {label} says that it was scanned on {stated}."


def _stored(values: Floats) -> list[float | None]:
    return [float(f"{value:.7g}") if np.isfinite(value) else None for value in values]
