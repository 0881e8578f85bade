"""The reports of an output folder, and which of them a file came from."""

from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from validator.errors import InputError
from validator.results import Results, load_results
from validator.signing.checksums import SUMS, read_checksums, read_listed
from validator.signing.record_kinds import RESULTS
from validator.signing.signature import NotVerified, unreadable_as


def _folders(out: Path) -> list[Path]:
    return sorted((out / "reports").glob("[!.]*/"))


def reports_in(out: Path) -> Iterator[Results]:
    """Yield those that load, oldest first. This checks no signature."""
    for folder in _folders(out):
        with suppress(InputError):
            yield load_results(folder)


def origin_of(path: Path, content: bytes, out: Path) -> tuple[Results, str]:
    """Return the sealed report of `out` that holds this content, and the file's name there.

    A report that was moved away still counts, if `path` lies in it.
    """
    digest = sha256(content).hexdigest()
    for folder in (*_folders(out), path.parent):
        if (folder / SUMS).is_file() and digest.encode() in (folder / SUMS).read_bytes():
            results, names = _sealed(folder)
            if digest in names and (folder in _folders(out) or (out / "private" / results.report_id).is_dir()):
                return results, names[digest]
    cause = f"No report in the history of {out} holds this file: it was changed, or made in another output folder."
    fix = "Use the --out of the run that fitted it, and name the file as it lies in that report's folder."
    raise InputError(path, cause, fix)


def _sealed(folder: Path) -> tuple[Results, dict[str, str]]:
    try:
        digests, signature = read_checksums(folder)
        content = read_listed(folder, RESULTS, digests)
        with unreadable_as("It is not a report that this release reads."):
            results = Results.model_validate_json(content)
        if results.seal.fingerprint != signature.fingerprint:
            raise NotVerified("It names another seal than the one on it.")
    except NotVerified as error:
        cause = f"The report that holds the correction does not verify. {error}"
        raise InputError(folder, cause, "Restore the folder as it was written.") from None
    return results, {digest: name for name, digest in digests.items()}
