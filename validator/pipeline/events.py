"""Sealing events, whether a command, study.yaml or the slides' headers tell of them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, date, datetime
from itertools import pairwise
from pathlib import Path

from validator.errors import InputError
from validator.laboratory import read_laboratory, refuse_near_names
from validator.pipeline.issue import Unsealed, issue, new_name
from validator.register.approvals import read_pseudonyms
from validator.register.chain import PRIVATE
from validator.register.changes import changes_of
from validator.register.grid import known_scanners, models_of
from validator.register.standing import is_called
from validator.register.store import Register
from validator.results.event import SHOWN_BY_HEADERS, Event, EventKind, EventRecord, When
from validator.results.model import ModelRecord, folded
from validator.signing import SigningKey
from validator.signing.certificates import printable
from validator.signing.decisions import MAX_COMMENT
from validator.signing.record_kinds import EVENT
from validator.slides import Metadata, Survey
from validator.study import Scan, Study, StudyConfig
from validator.study.dates import read_times
from validator.study.days import declared_days, scan_dates
from validator.study.names import tidy
from validator.study.pseudonyms import SECRET, Pseudonyms
from validator.wording import listed, quoted


def seal_event(register: Register, key: SigningKey, event: Event) -> Path:
    report_id, now = new_name(EVENT)
    record = EventRecord(report_id=report_id, created=now, event=event, in_register=register.state(), seal=key.record)
    (folder,) = issue(register.out, key, Unsealed(EVENT, record, {"cert.pem": key.certificate_pem}))
    return folder


def enter_events(register: Register, key: SigningKey, events: Iterable[Event]) -> Register:
    """Seal those that are new, and return the register as it then stands. Deleting a line later undoes nothing."""
    for event in events:
        if _identity(event) not in {_identity(entry.event) for entry in register.entries if entry.event}:
            seal_event(register, key, event)
            register = Register(register.out)
    return register


def declared_events(config: StudyConfig, root: Path, scanners: Collection[str], names: Pseudonyms) -> Iterator[Event]:
    """Yield what study.yaml says happened to its scanners. An event that names none is of each."""
    place = f"{root / 'study.yaml'}, events"
    moments = read_times({one.date: place for one in config.events})
    for one in config.events:
        if moments[one.date][0] > date.today():
            cause = f'The date "{one.date}" is in the future: today is {date.today()}.'
            raise InputError(place, cause, "Record a change once it has happened.")
        if one.scanner and one.scanner not in scanners:
            raise InputError(place, f'There is no scanner "{one.scanner}".', f"Write {quoted(scanners)}.")
    for one in config.events:
        if one.kind in ("service", "firmware", "other"):
            for scanner in [one.scanner] if one.scanner else scanners:
                (day, time), reason = moments[one.date], names.scrub(one.reason)
                yield Event(kind=one.kind, scanner=scanner, date=day, time=time, reason=reason, source="study.yaml")
    for scanner in scanners:
        last = max(declared_days(config.scanner(scanner).last_service).days, default=date.max)
        is_listed = any(
            one.kind == "service" and one.scanner in (None, scanner) and moments[one.date][0] == last
            for one in config.events
        )
        if last <= date.today() and not is_listed:
            yield Event(kind="service", scanner=scanner, date=last, reason="The last service", source="study.yaml")


def told_event(
    register: Register,
    kind: EventKind,
    scanner: str | None,
    reason: str,
    when: str | None = None,
    product: str | None = None,
    version: str | None = None,
    record: str | None = None,
) -> Event:
    """Return what the command `event` was told. A name that matches nothing is refused: it would suspend nothing."""
    reason = " ".join(printable(reason).split())
    if not any(map(str.isalnum, reason)) or len(reason) > MAX_COMMENT:
        raise InputError("--reason", "It is empty, or over 1,000 characters.", "Say in a sentence what happened.")
    if (product is not None or version is not None) and kind != "withdrawn":
        raise InputError("--product", f'An event "{kind}" is of no one product.', "Leave the flag out.")
    if (record is None) == (kind == "lost"):
        raise InputError("--record", 'It goes with the event "lost", which needs it.', "Add it, or leave it out.")
    if scanner is None and kind in ("firmware", "service", "withdrawn") and product is None:
        fix = "Add --scanner NAME. To withdraw a model, add --product NAME."
        raise InputError("--scanner", f'An event "{kind}" must say what it happened to.', fix)
    day, time = read_times({when: "--date"})[when] if when is not None else (date.today(), None)
    if datetime.combine(day, time or datetime.min.time()) > datetime.now():
        cause = f'"{when}" is in the future: it is now {datetime.now():%Y-%m-%d %H:%M}.'
        raise InputError("--date", cause, "Record a change once it has happened.")
    return Event(
        kind=kind,
        scanner=None if scanner is None else _known_scanner(register, scanner),
        date=day,
        time=time,
        reason=_without_ids(register.out / PRIVATE, reason),
        model=None if product is None and version is None else _known_model(register, product or "", version),
        record=None if record is None else _lost_record(register, record),
    )


def _known_scanner(register: Register, name: str) -> str:
    laboratory = read_laboratory(register.out)
    known = list(dict.fromkeys([*known_scanners(register), *laboratory.scanners]))
    name = laboratory.usual_names.get(tidy(name), tidy(name))
    refuse_near_names([name], known, register.out)
    if name not in known:
        fix = f"Write one of {quoted(known, 20)}" if known else "Check --out"
        raise InputError("--scanner", f'No record names a scanner "{name}".', f"{fix}, or list it in laboratory.yaml.")
    return name


def _known_model(register: Register, product: str, version: str | None) -> ModelRecord:
    models = models_of(register)
    if not product.strip() or version == "" or not any(is_called(model, product, version) for model in models):
        fix = f"Give the --product and any --product-version of one of {quoted((one.title for one in models), 20)}."
        raise InputError("--product", "No validation is of such a model.", fix)
    return ModelRecord.of({}, product=product, version=version)


def _lost_record(register: Register, record: str) -> str:
    record_id = Path(record).name
    unowned = [fault.record_id for fault in register.faults if fault.record_id not in register.losses]
    if record_id not in unowned:
        cause = f'No record "{record_id}" is missing or altered, or its loss is recorded already.'
        raise InputError("--record", cause, f"Write {quoted(unowned)}." if unowned else "Nothing is left to record.")
    return record_id


def _without_ids(private: Path, reason: str) -> str:
    """The reason is shown to assessors. Each report left a table of its slides' ids."""
    slide_ids = {slide_id for table in private.glob("*/pseudonyms.csv") for slide_id in read_pseudonyms(table).values()}
    return Pseudonyms(private, slide_ids).scrub(reason) if (private / SECRET).exists() else reason


def shown_changes(register: Register, scanner: str, scans: Iterable[tuple[date | None, Metadata]]) -> Iterator[Event]:
    """Yield the changes that these headers show, among themselves and against those of earlier records.

    Each is dated by the first scan that shows it. One that was recorded between the two scans explains it already.
    """
    scans, now = list(scans), datetime.now(UTC)
    recorded = changes_of(register, scanner)
    for key, kind in SHOWN_BY_HEADERS.items():
        by_day: dict[date, set[str]] = defaultdict(set)
        for day, header in scans:
            if getattr(header, key):
                by_day[min(day or date.max, date.today())].add(getattr(header, key))
        seen = [*_seen_before(register, scanner, key), *((When(day=day, entered=now), by_day[day]) for day in by_day)]
        seen.sort(key=lambda one: (one[0].day, one[0].entered))
        for (earlier, was), (later, values) in pairwise(seen if by_day else ()):
            between = [one for one in recorded if earlier.is_before(one.when) and one.when.day <= later.day]
            if not values <= was and not any(one.event.kind == kind for one in between):
                reason = (
                    f"The slides' headers give the {key} as {listed(sorted(values - was))}, after {listed(sorted(was))}"
                )
                yield Event(kind=kind, scanner=scanner, date=later.day, reason=reason, source="files")


def changes_in_headers(register: Register, study: Study, surveys: Mapping[Scan, Survey]) -> Iterator[Event]:
    days = {key: day for key, (day, _) in scan_dates(study, surveys).items()}
    for name in study.scanners:
        own = {scan.slide_id: one.description for scan, one in surveys.items() if scan.scanner == name}
        if name not in study.repeats:
            yield from shown_changes(register, name, ((days.get((name, case)), own[case]) for case in own))


def _seen_before(register: Register, scanner: str, key: str) -> Iterator[tuple[When, set[str]]]:
    for entry in (*register.of_kind("report"), *register.of_kind("verification")):
        assert entry.run
        for name, headers in entry.run.headers.items():
            if folded(name) == folded(scanner) and key in headers:
                yield entry.scanned_from(name), set(headers[key])


def _identity(event: Event) -> tuple[object, ...]:
    """Rewording the reason of a change does not make it another change."""
    is_told_by_its_words = event.kind == "other" or event.source == "files"
    return event.kind, folded(event.scanner), event.date, event.time, event.reason if is_told_by_its_words else None
