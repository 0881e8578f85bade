"""The self-tests in an output folder that speak for a run."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from validator.results.audit import Provenance
from validator.results.selftest import CitedSelftest, SelftestRecord
from validator.signing.checksums import read_checksums, read_listed
from validator.signing.record_kinds import SELFTEST
from validator.signing.signature import NotVerified

FOLDER = "selftest"


def cited_selftests(out: Path, run: Provenance, fingerprint: str | None) -> tuple[CitedSelftest, ...]:
    """A check stands as it last came out. So a failure is not hidden by a later self-test that skips it."""
    cited, tried = [], set[str]()
    for record, sha256 in sorted(_intact(out), key=lambda found: found[0].created, reverse=True):
        new = [
            check
            for check in record.checks
            if check.outcome != "skipped" and check.name not in tried and check.encoder in (None, fingerprint)
        ]
        if new and record.provenance.installation == run.installation:
            tried |= {check.name for check in new}
            passed, failed = (tuple(one.name for one in new if one.outcome == each) for each in ("pass", "fail"))
            heading = record.model_dump(include={"report_id", "created"})
            cited.append(CitedSelftest(**heading, sha256=sha256, passed=passed, failed=failed))
    return tuple(cited)


def _intact(out: Path) -> Iterator[tuple[SelftestRecord, str]]:
    for folder in (out / FOLDER).glob("[!.]*/"):
        with suppress(NotVerified, ValidationError):
            digests, _ = read_checksums(folder)
            record = SelftestRecord.model_validate_json(read_listed(folder, SELFTEST.file, digests))
            yield record, digests[SELFTEST.file]
