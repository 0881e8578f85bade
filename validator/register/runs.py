"""The earlier reports that a new one lists, and the one that a saved file came from."""

from collections.abc import Collection, Iterable, Iterator
from hashlib import sha256
from pathlib import Path

from validator.errors import InputError
from validator.register.entries import Entry
from validator.register.shelves import SUMS
from validator.register.store import Register
from validator.results import Results
from validator.results.audit import EarlierRun, OtherVersion
from validator.results.model import ModelRecord
from validator.signing.checksums import read_checksums
from validator.signing.folder import inspect_folder


def earlier_runs(register: Register, own: Iterable[Entry], model: ModelRecord, cases: Collection[str]) -> list[Entry]:
    """Return the study's `own` runs, and any other of this model that had one of the cases."""
    wanted, ids = set(cases), {entry.record_id for entry in own}
    for entry in register.of_kind("report", model):
        if entry.run and not wanted.isdisjoint(entry.run.trace.cases):
            ids.add(entry.record_id)
    return [entry for entry in register.of_kind("report") if entry.record_id in ids]


def as_listed(register: Register, entry: Entry, profile_sha256: str) -> EarlierRun:
    assert entry.run
    return EarlierRun(
        report_id=entry.record_id,
        created=entry.created,
        profile_name=entry.run.profile_name,
        same_profile=entry.run.profile_sha256 == profile_sha256,
        encoder=entry.run.encoder,
        verdict=entry.verdict,
        intact=register.folder(entry) is not None,
    )


def other_versions(register: Register, model: ModelRecord, scanners: Collection[str]) -> Iterator[OtherVersion]:
    for entry in register.of_kind("report"):
        for other in filter(model.is_other_version_of, entry.models):
            for scanner in scanners:
                verdict = entry.scanners.get(scanner)
                if verdict in ("pass", "fail", "inconclusive") and (verdict != "pass" or register.folder(entry)):
                    heading = {"report_id": entry.record_id, "created": entry.created, "model": other.title}
                    yield OtherVersion(**heading, scanner=scanner, verdict=verdict)


def origin_of(register: Register, path: Path, content: bytes) -> tuple[Results, str]:
    """Return the register's report that holds this content, and the file's name there.

    A report that was moved out of the output folder still counts, if `path` lies in it.
    """
    digest = sha256(content).hexdigest()
    folders = [place for entry in register.of_kind("report") for place in register.places(entry)]
    for folder in (*folders, path.parent):
        if not (folder / SUMS).is_file() or digest.encode() not in (folder / SUMS).read_bytes():
            continue
        found = inspect_folder(folder)
        if not found.as_sealed:
            cause = f"The report that holds the correction does not verify. {found.problems[-1]}"
            raise InputError(folder, cause, "Restore the folder as it was written.")
        if isinstance(found.record, Results) and register.find(found.record.report_id):
            names = {listed: name for name, listed in read_checksums(folder)[0].items()}
            return found.record, names[digest]
    cause = f"No report in the history of {register.out} holds this file: it was changed, or made elsewhere."
    fix = "Use the --out of the run that fitted it, and name the file as it lies in that report's folder."
    raise InputError(path, cause, fix)
