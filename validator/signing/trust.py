"""Whose signatures the verifier accepts. Nothing in a report, and no authority of the system, is trusted unasked."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from asn1crypto.crl import CertificateList
from asn1crypto.x509 import Certificate
from pyhanko_certvalidator import CertificateValidator, ValidationContext

from validator.errors import InputError
from validator.signing.certificates import certificates_in, der_blocks, read_certificates
from validator.signing.signature import NotVerified, Signature, unreadable_as, wait_for

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None


@dataclass(frozen=True)
class Trust:
    """`revoked` gives the time of revocation by issuer and serial number."""

    certificates: tuple[Certificate, ...]
    revoked: dict[tuple[str, int], datetime]

    @classmethod
    def load(cls, certificates: Paths, revocation_lists: Paths = None) -> "Trust":
        trusted = [found for path in _listed(certificates) for found in _certificates(path)]
        return cls(tuple(trusted), dict(entry for path in _listed(revocation_lists) for entry in _revocations(path)))

    def applied_to(self, signature: Signature) -> Signature:
        """Return the signature, and its time stamp, with `trusted` decided for the moment of signing."""
        if not self.certificates:
            return signature
        stamp = signature.time_stamp
        if stamp:
            purposes = stamp.certificate.extended_key_usage_value
            may_stamp = purposes is not None and "time_stamping" in purposes.native
            stamp = replace(stamp, trusted=may_stamp and not self.revocation(stamp) and self._accepts(stamp))
        return replace(signature, trusted=self._accepts(signature), time_stamp=stamp)

    def revocation(self, signature: Signature) -> datetime | None:
        """Return when the signer, or an authority above, was revoked."""
        links = (signature.certificate, *signature.chain, *self._authorities_of(signature))
        keys = [(link.issuer.hashable, link.serial_number) for link in links]
        return min((self.revoked[key] for key in keys if key in self.revoked), default=None)

    def _authorities_of(self, signature: Signature) -> list[Certificate]:
        issuers = [link.issuer for link in (signature.certificate, *signature.chain)]
        return [certificate for certificate in self.certificates if certificate.ca and certificate.subject in issuers]

    def _accepts(self, signature: Signature) -> bool:
        if signature.certificate.sha256 in {certificate.sha256 for certificate in self.certificates}:
            return True
        # A person's pinned certificate vouches for that person, and for no one whom they certify.
        roots = [certificate for certificate in self.certificates if certificate.ca]
        context = ValidationContext(trust_roots=roots, allow_fetching=False, moment=signature.time)
        try:
            with unreadable_as("No valid chain leads to a trusted authority."):
                wait_for(CertificateValidator(signature.certificate, signature.chain, context).async_validate_path())
        except NotVerified:
            return False
        return True


def _listed(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths or ()]


def _certificates(path: Path) -> list[Certificate]:
    found = certificates_in(path) if path.is_dir() else read_certificates(path)
    if not found:
        fix = "Give the signer's certificate (cert.pem) or their authority's, as PEM or DER."
        raise InputError(path, "It holds no certificate.", fix)
    return found


def _revocations(path: Path) -> list[tuple[tuple[str, int], datetime]]:
    """The lists come from the verifier and can only refuse a signer, so their own signatures are not checked."""
    try:
        lists = [CertificateList.load(block, strict=True) for block in der_blocks(path, "X509 CRL")]
        entries = [
            ((listed.issuer.hashable, entry["user_certificate"].native), entry["revocation_date"].native)
            for listed in lists
            for entry in listed["tbs_cert_list"]["revoked_certificates"]
        ]
    except (ValueError, TypeError):
        lists = []
    if not lists:
        raise InputError(path, "It is not a certificate revocation list.", "Give the authority's CRL, as PEM or DER.")
    return entries
