"""Page one as a few lines of plain text, for the end of a run."""

from collections import Counter

from validator.report.advice import exclusions_note, scope_notes
from validator.report.numbers import counted
from validator.report.reading import Reading
from validator.report.reasons import reasons
from validator.results import Results

_MOST_PAIRS = 12
_MOST_SENTENCES = 3


def verdict_lines(results: Results) -> list[str]:
    """Names are as the laboratory gave them: whoever prints these lines must not read markup in them."""
    reading = Reading(results)
    against = f"against {results.reference}" if results.reference else "every pair of scanners"
    lines = [f"{reading.model or 'Model not stated'}, profile {results.profile.name}, {against}"]
    for one in reading.worst_first[:_MOST_PAIRS]:
        lines.append(f"{one.verdict.upper()}  {one.name}: {' '.join(reasons(reading, one)[:_MOST_SENTENCES])}")
    if rest := reading.worst_first[_MOST_PAIRS:]:
        counts = Counter(one.verdict for one in rest)
        tally = ", ".join(f"{count} {verdict.upper()}" for verdict, count in counts.items())
        lines.append(f"The report has {counted(len(rest), 'more pair')}: {tally}.")
    if not reading.comparisons:
        lines.append(f"{results.verdict.upper()}  No pair of scanners could be judged.")
    return lines + [f"{note.lead} {note.text}" for note in [*scope_notes(reading), exclusions_note(results)]]
