"""Page one, at several lengths. The longest that fits the page is printed; what it leaves out follows in full."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal

from markupsafe import Markup

from validator.profile import Criterion
from validator.report.advice import Note, cautions, exclusions_note, scope_notes
from validator.report.index import JudgedPair, Reading
from validator.report.outputs import output_lines
from validator.report.reasons import opening, reasons, unmet_reasons
from validator.report.steps import next_steps, to_settle
from validator.report.strips import scale_for
from validator.results import Results
from validator.results.verdict import SEVERITY, CriterionResult, Outcome
from validator.wording import counted, listed

_MOST_PAIRS = 12
_TERMINAL_SENTENCES = 3

_HEADLINE_LETTERS = 64
_MOST_SENTENCES = 18


def verdict_lines(results: Results) -> list[str]:
    """Names are as the laboratory gave them: whoever prints these lines must not read markup in them."""
    reading = Reading(results)
    against = f"against {results.reference}" if results.reference else "every pair of scanners"
    model = " ".join(filter(None, (reading.model or "Model not stated", results.study.product_version)))
    lines = [f"{model}, profile {results.profile.name}, {against}"]
    for one in reading.worst_first[:_MOST_PAIRS]:
        lines += _pair_lines(reading, one)
        lines += [f"  {verdict.capitalize()}. {line}" for verdict, line in output_lines(reading, one)]
    if rest := reading.worst_first[_MOST_PAIRS:]:
        counts = Counter(one.verdict for one in rest)
        tally = ", ".join(f"{count} {verdict.upper()}" for verdict, count in counts.items())
        lines.append(f"The report has {counted(len(rest), 'more pair')}: {tally}.")
    if not reading.comparisons:
        lines.append(f"{results.verdict.upper()}  No pair of scanners could be judged.")
    return lines + [f"{note.lead} {note.text}" for note in [*scope_notes(reading), exclusions_note(results)]]


def _pair_lines(reading: Reading, pair: JudgedPair) -> list[str]:
    """The first line is for a director. Whoever runs the command also gets the whole of each unmet condition."""
    said = reasons(reading, pair, plain=True)[:_TERMINAL_SENTENCES]
    if pair.verdict != "inconclusive":
        return [f"{pair.verdict.upper()}  {pair.name}: {' '.join(said)}"]
    details = [f"  {reason}" for reason in unmet_reasons(reading, pair) if reason not in said]
    return [f"INCONCLUSIVE  {pair.name}: {' '.join([*said, to_settle(reading, pair)])}".strip(), *details]


@dataclass(frozen=True)
class Length:
    sentences: int  # for each pair; with none, pairs are listed by name under their verdict
    key_figures: Literal["drawn", "listed"] | None = None
    grid: bool = False  # with no reference: the verdict of every pair, in place of their names
    names: int = 32  # listed under one verdict
    letters: int = 200  # of any one name


_FOR_SEVERAL_TASKS = Length(7, key_figures="drawn"), Length(5, key_figures="listed")
LENGTHS = (
    Length(3, key_figures="drawn"),
    Length(3, key_figures="listed"),
    Length(2, key_figures="listed"),
    Length(5),
    Length(3),
    Length(2),
    Length(1),
    Length(0, grid=True, names=0),
    Length(0),
    Length(0, names=12, letters=48),
    Length(0, names=4, letters=32),
)


@dataclass(frozen=True)
class VerdictEntry:
    verdict: Outcome
    subjects: list[tuple[str, ...]]
    more: int
    sentences: list[str]
    tasks: dict[Outcome, list[str]] = field(default_factory=dict)  # their titles by verdict, where there are several
    outputs: list[tuple[Outcome, str]] = field(default_factory=list)


@dataclass(frozen=True)
class KeyFigure:
    metric: str
    criterion: Criterion
    unit: str
    tasks: list[str]  # their titles, where the limit is not every task's
    results: list[CriterionResult | None]  # in the order of `Reading.worst_first`
    drawing: Markup


@dataclass(frozen=True)
class Summary:
    length: Length
    headline: list[tuple[Outcome, str]]
    entries: list[VerdictEntry]
    abridged: bool
    key_figures: list[KeyFigure]
    scope_notes: list[Note]
    cautions: list[Note]
    next_steps: list[str]


def lengths_to_try(reading: Reading) -> list[Length]:
    """Leave out those that cannot fit, since each try costs a layout."""
    pairs, by_pair = len(reading.comparisons), reading.results.reference is None
    # Past four scanners with no reference, a grid of verdicts is clearer than a sentence for each pair.
    room = 0 if by_pair and pairs > 6 else _MOST_SENTENCES
    lengths = (*_FOR_SEVERAL_TASKS, *LENGTHS) if len(reading.results.tasks) > 1 else LENGTHS
    fitting = [one for one in lengths if pairs * one.sentences <= room and not (one.key_figures and pairs > 3)]
    # A marker stands for a scanner, so it could not tell pairs apart in one drawing.
    return [one for one in fitting if (one.key_figures != "drawn" or pairs < 2 if by_pair else not one.grid)]


def summarise(reading: Reading, length: Length) -> Summary:
    if length.sentences:
        full = [(one, reasons(reading, one, plain=True)) for one in reading.worst_first]
        entries = [
            VerdictEntry(one.verdict, [one.subject], 0, said[: length.sentences], _tasks(reading, one))
            for one, said in full
        ]
        if length.sentences > 1 and reading.by_output:
            entries = [
                replace(entry, tasks={}, outputs=output_lines(reading, one))
                for entry, one in zip(entries, reading.worst_first, strict=True)
            ]
        abridged = any(said[: length.sentences] != reasons(reading, one) for one, said in full)
    else:
        entries = [_group(reading, members, length) for members in _by_verdict(reading).values()]
        abridged = True
    return Summary(
        length=length,
        headline=_headline(reading),
        entries=entries,
        abridged=abridged,
        key_figures=_key_figures(reading) if length.key_figures else [],
        scope_notes=scope_notes(reading),
        cautions=cautions(reading),
        next_steps=next_steps(reading, 3 if length.sentences else 0),
    )


def _tasks(reading: Reading, comparison: JudgedPair) -> dict[Outcome, list[str]]:
    groups: dict[Outcome, list[str]] = {}
    if len(comparison.tasks) > 1 and comparison.verdict != "pass":
        for task, verdict in sorted(comparison.tasks.items(), key=lambda item: SEVERITY[item[1]]):
            groups.setdefault(verdict, []).append(reading.task_title(task))
    return groups


def _by_verdict(reading: Reading) -> dict[str, list[JudgedPair]]:
    groups = {verdict: [one for one in reading.comparisons if one.verdict == verdict] for verdict in SEVERITY}
    return {verdict: members for verdict, members in groups.items() if members}


def _group(reading: Reading, members: list[JudgedPair], length: Length) -> VerdictEntry:
    """Pairs of one verdict, with the reasons of the one that missed the most criteria."""
    worst = max(members, key=lambda one: len(one.required(one.verdict)))
    sentences = []
    if worst.verdict != "pass" and len(worst.name) <= length.letters:
        said = " ".join(reasons(reading, worst, plain=True)[:2])
        sentences = [f"For example, {worst.name}: {said}" if len(members) > 1 else said]
    common = set.intersection(*(set(one.subject) for one in members))
    if worst.verdict != "pass" and len(members) > 2 and common and len(name := common.pop()) <= length.letters:
        sentences.insert(0, f"{name} is in every one of them.")
    shown = members[: length.names]
    return VerdictEntry(worst.verdict, [one.subject for one in shown], len(members) - len(shown), sentences)


def _headline(reading: Reading) -> list[tuple[Outcome, str]]:
    verbs = {"fail": ("fails", "fail"), "inconclusive": ("is inconclusive", "are inconclusive")}
    groups = list(_by_verdict(reading).values())
    if not groups:
        return [(reading.results.verdict, "Nothing could be judged.")]
    by_name = sum(len(one.name) + 8 for one in reading.comparisons) <= _HEADLINE_LETTERS
    noun = "scanner" if reading.results.reference else "pair"
    headline = []
    for members in groups:
        verdict = members[0].verdict
        who = listed(one.name for one in members) if by_name else counted(len(members), noun)
        who = opening(who) if len(members) == 1 else who
        words = [who, verbs.get(verdict, ("passes", "pass"))[len(members) > 1], reading.narrowed * (verdict == "pass")]
        headline.append((verdict, f"{' '.join(words).strip()}."))
    return headline


def _key_figure(reading: Reading, metric: str, criterion: Criterion, unit: str, tasks: list[str | None]) -> KeyFigure:
    def shares_it(one: CriterionResult) -> bool:
        return one.metric == metric and one.task in tasks and reading.criterion(one) == criterion

    results = [pair.worst_of_each(filter(shares_it, pair.required())).get(metric) for pair in reading.worst_first]
    drawn = [one for one in results if one and one.assessed]
    scale = scale_for(metric, drawn, criterion, width=130)
    plot = replace(scale, axis=replace(scale.axis, ticks=())).blank(18)
    for index, one in enumerate(drawn):
        scale.draw(plot, one, reading.marks[one.scanners[-1]], 1 - (2 * index + 2) / (len(drawn) + 1))
    titles = [reading.task_title(task) for task in tasks if task] if len(tasks) < len(reading.results.tasks) else []
    return KeyFigure(metric, criterion, unit, titles, results, plot.svg("Each scanner's bounds against the limit"))


def _key_figures(reading: Reading) -> list[KeyFigure]:
    """The required criteria, each at its worst over the directions, and over the tasks that share its limit."""
    sharing: dict[tuple[str, Criterion, str], dict[str | None, None]] = {}
    for one in (one for pair in reading.worst_first for one in pair.required()):
        key = one.metric, reading.criterion(one), reading.unit_of(one.metric, one.task)
        sharing.setdefault(key, {})[one.task] = None
    figures = [_key_figure(reading, *key, list(tasks)) for key, tasks in sharing.items()]
    return figures if any(one and one.assessed for figure in figures for one in figure.results) else []
