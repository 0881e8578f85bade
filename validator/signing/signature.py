"""Whether one CMS signature is intact, who made it and when. Whether to trust them is decided apart, in `trust`.

Records outlive their certificates, so a signature is held to the moment at which it was made.
"""

import asyncio
import hashlib
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, TypeVar

from asn1crypto import cms
from asn1crypto.x509 import Certificate
from pyhanko.sign.general import extract_certificate_info, extract_signer_info
from pyhanko.sign.validation.generic_cms import extract_self_reported_ts, extract_tst_data_iter, validate_sig_integrity

from validator.errors import ValidatorError
from validator.results.record import Statement
from validator.signing.certificates import fingerprint, holder, unfit_to_sign

DIGESTS = {"sha256", "sha384", "sha512"}
DAMAGED = "The signature is damaged."

Value = TypeVar("Value")


class NotVerified(ValidatorError):
    """A check failed. The message is one sentence for the auditor, and names no file."""


@contextmanager
def unreadable_as(sentence: str) -> Iterator[None]:
    """Treat any failure to parse as a failed check: on damaged input the parsers raise errors of every kind."""
    try:
        yield
    except NotVerified:
        raise
    except Exception as error:
        raise NotVerified(sentence) from error


def wait_for(coroutine: Coroutine[Any, Any, Value]) -> Value:
    """Run a coroutine on a thread of its own, which also works where the caller has an event loop, as notebooks do."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


@dataclass(frozen=True)
class Signature:
    """An intact signature. `role` is Seal, Review, Approval or Time stamp; `trusted` is None where no one asked."""

    role: str
    certificate: Certificate
    chain: tuple[Certificate, ...]
    time: datetime
    time_stamp: "Signature | None" = None
    trusted: bool | None = None
    statement: Statement = field(default_factory=Statement)

    @property
    def signer(self) -> str:
        return holder(self.certificate)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.certificate)

    def made_with(self, certificate: Certificate) -> bool:
        """Tell by the key, which may have several certificates."""
        return bool(self.certificate.public_key.dump() == certificate.public_key.dump())

    @property
    def expired(self) -> bool:
        return bool(self.certificate.not_valid_after < datetime.now(UTC))

    def to_dict(self) -> dict[str, object]:
        return {
            "role": self.role,
            "signer": self.signer,
            "fingerprint": self.fingerprint,
            "time": self.time.isoformat(),
            "time_stamp": self.time_stamp.to_dict() if self.time_stamp else None,
            "trusted": self.trusted,
            "certificate_expires": self.certificate.not_valid_after.isoformat(),
            "certificate_expired": self.expired,
            **self.statement.model_dump(mode="json"),
        }


def check_detached(encoded: bytes, content: bytes, role: str, claimed_time: datetime | None = None) -> Signature:
    """Return the signature over `content`, or raise NotVerified. A PDF states its time outside the CMS."""
    with unreadable_as(DAMAGED):
        message = cms.ContentInfo.load(encoded, strict=True)
        signed = message["content"]
        _check_wrapping(encoded, message)
        certificate, chain = _check_integrity(signed, content, "data")
        info = extract_signer_info(signed)
        stamp = _time_stamp(info)
        time = stamp.time if stamp else extract_self_reported_ts(info) or claimed_time
        if time is None:
            raise NotVerified("The signature states no time.")
        if reason := unfit_to_sign(certificate, time):
            raise NotVerified(f"It was signed on {time:%Y-%m-%d} with a certificate that {reason}.")
        return Signature(role, certificate, chain, time.astimezone(UTC), stamp)


def _check_wrapping(encoded: bytes, message: cms.ContentInfo) -> None:
    """No signature covers these fields, so a change to them is found by their having only one right value."""
    signed = message["content"]
    info = extract_signer_info(signed)
    certificate = extract_certificate_info(signed).signer_cert
    expected = (
        message["content_type"].native == "signed_data"
        and signed["version"].native == info["version"].native == "v1"
        and [item.dump() for item in signed["digest_algorithms"]] == [info["digest_algorithm"].dump()]
        and signed["encap_content_info"].native == {"content_type": "data", "content": None}
        and info["sid"].chosen["issuer"].dump() == certificate.issuer.dump()
        and all(item["type"].native == "signature_time_stamp_token" for item in info["unsigned_attrs"] or ())
        and encoded.count(info["signed_attrs"].dump()) == 1
    )
    if not expected:
        raise NotVerified(DAMAGED)


def _check_integrity(signed: cms.SignedData, content: bytes, kind: str) -> tuple[Certificate, tuple[Certificate, ...]]:
    info = extract_signer_info(signed)
    certificates = extract_certificate_info(signed)
    digest = _digest(info["digest_algorithm"], content)
    intact, valid = validate_sig_integrity(info, certificates.signer_cert, kind, digest)
    if not valid:
        raise NotVerified(DAMAGED)
    if not intact:
        raise NotVerified("It was changed after it was signed.")
    # Certificates are parsed on first use, and damage to one must show here, not when its trust is decided.
    for certificate in (certificates.signer_cert, *certificates.other_certs):
        _ = certificate.native, certificate.issuer.hashable, certificate.subject.hashable
    return certificates.signer_cert, tuple(certificates.other_certs)


def _time_stamp(info: cms.SignerInfo) -> Signature | None:
    token = next(iter(extract_tst_data_iter(info, signed=False)), None)
    if token is None:
        return None
    content = token["encap_content_info"]["content"]
    certificate, chain = _check_integrity(token, bytes(content), "tst_info")
    imprint = content.parsed["message_imprint"]
    if imprint["hashed_message"].native != _digest(imprint["hash_algorithm"], info["signature"].native):
        raise NotVerified("The time stamp belongs to another signature.")
    return Signature("Time stamp", certificate, chain, content.parsed["gen_time"].native)


def _digest(algorithm: cms.DigestAlgorithm, content: bytes) -> bytes:
    name = algorithm["algorithm"].native
    if name not in DIGESTS:
        raise NotVerified("The signature uses a hash other than SHA-256, SHA-384 or SHA-512.")
    return hashlib.new(name, content).digest()
