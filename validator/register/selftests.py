"""The self-tests that speak for a run."""

import hashlib

from validator.register.store import Register
from validator.results.audit import Provenance
from validator.results.selftest import CitedSelftest


def cited_selftests(register: Register, run: Provenance, fingerprint: str | None) -> tuple[CitedSelftest, ...]:
    """A check stands as it last came out, so a failure is not hidden by a later self-test that skips it.

    A record that is missing or altered vouches for nothing, and its failures stand.
    """
    cited, tried = [], set[str]()
    for entry in reversed(register.of_kind("selftest")):
        record, folder = entry.selftest, register.folder(entry)
        if record is None or record.provenance.installation != run.installation:
            continue
        new = [check for check in record.checks if check.name not in tried and check.encoder in (None, fingerprint)]
        passed = tuple(check.name for check in new if check.outcome == "pass" and folder)
        failed = tuple(check.name for check in new if check.outcome == "fail")
        if passed or failed:
            tried.update(passed, failed)
            content = (folder / "selftest.json").read_bytes() if folder else record.to_json()
            heading = record.model_dump(include={"report_id", "created"})
            sha256 = hashlib.sha256(content).hexdigest()
            cited.append(CitedSelftest(**heading, sha256=sha256, passed=passed, failed=failed))
    return tuple(cited)
