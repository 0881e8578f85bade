"""What a record of an earlier release does not state, worked out from what it does."""

from contextlib import suppress
from datetime import date

from validator.results.audit import DIGITS, Heads, Trace
from validator.results.event import When
from validator.results.lock import Lock, Protocol
from validator.results.model import CLOSED, ModelRecord, encoder_parts
from validator.results.validation import Results


def model_of(results: Results) -> ModelRecord:
    if results.model:
        return results.model
    if results.head_source == "scores":
        return ModelRecord.of(CLOSED, product=results.study.product, tasks=results.tasks)
    heads = {head.task: (head.weights_sha256, head.combine) for head in results.heads if not head.surrogate}
    name = results.imported_features.encoder_name if results.imported_features else None
    if results.encoder:
        name = results.encoder.name
    fingerprint = results.encoder.fingerprint if results.encoder else None
    parts = encoder_parts(
        results.profile.tiling if results.encoder else None, heads, fingerprint=fingerprint, features=name
    )
    return ModelRecord.of(parts, product=results.study.product, encoder=name, tasks=results.tasks)


def models_of_lock(lock: Lock) -> tuple[ModelRecord, ...]:
    """Formats 1 and 2 name encoders and no product. With none, the lock may be of any model."""
    protocol = lock.protocol
    if protocol.models or protocol.beside_scores:
        return protocol.models
    return tuple(
        ModelRecord.of(encoder_parts(None, {}, fingerprint=fingerprint), encoder=name)
        for name, fingerprint in protocol.encoders.items()
    )


def trace_of(results: Results) -> Trace:
    if results.trace:
        return results.trace
    first, *others = results.analysed
    excluded = [one for one in results.exclusions if one.scanner]
    cases = {one.case for one in results.figures.cases} | {one.case for one in excluded}
    files: dict[str, dict[str, str]] = {}
    for one in results.provenance.inputs:
        if one.scanner and one.case:
            files.setdefault(one.scanner, {})[one.case] = one.sha256[:DIGITS]
    return Trace(
        candidates=tuple(name for name in others if name not in results.repeats),
        tasks=tuple(results.tasks),
        cases=tuple(sorted(cases)),
        on_first=tuple(sorted(cases - {one.case for one in excluded if one.scanner == first})),
        scanned=tuple(sorted(cases)),
        scanners=tuple(results.analysed),
        results=_outputs(results),
        files=files,
        own_scores=results.head_source == "scores",
        calls_only=tuple(name for name, task in results.tasks.items() if task.calls_only),
        scale=results.profile.scores.range,
        scanned_from={name: _first_scan(results, name) for name in results.analysed},
    )


def _outputs(results: Results) -> dict[str, dict[str, dict[str, Heads | None]]]:
    """A corrected scanner's own results were not kept."""
    outputs: dict[str, dict[str, dict[str, Heads | None]]] = {name: {} for name in results.tasks}
    for record in results.figures.cases:
        for name, scores in record.scores.items():
            for scanner, score in scores.items():
                as_called = tuple(float(one == score.call) for one in results.tasks[name].classes)
                if not results.correction_hashes(scanner):
                    outputs[name].setdefault(scanner, {})[record.case] = (score.probabilities or as_called,)
    return outputs


def _first_scan(results: Results, scanner: str) -> When:
    equipment = results.equipment[scanner]
    stated = " ".join(equipment.from_files.get("scanned", ())) or equipment.declared.get("scanned", "")
    when = When.undated(results.created)
    with suppress(ValueError):
        return When(day=min(date.fromisoformat(stated[:10]), when.day), entered=results.created)
    return when


def locked_protocol(lock: Lock, run: Protocol) -> Protocol:
    """Format 1 has one hash for the cases, labels, exclusions and rescans. Where it is the run's, so are they."""
    if lock.format > 1 or lock.protocol.cases_sha256 != run.cases_sha256:
        return lock.protocol
    return lock.protocol.model_copy(
        update={name: getattr(run, name) for name in ("enrolled", "tasks", "repeats", "training_sha256")}
    )
