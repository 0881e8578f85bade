"""X.509 certificates: reading them, naming their holder, and whether they may sign."""

from datetime import datetime
from pathlib import Path

from asn1crypto import pem
from asn1crypto.x509 import Certificate

from validator.errors import InputError
from validator.runtime.files import read_start

_SUFFIXES = {".pem", ".crt", ".cer"}
_MAX_KEY_BYTES = 10_000_000


def read_small(path: Path) -> bytes:
    """Return a file of keys, certificates or a passphrase."""
    content = read_start(path, _MAX_KEY_BYTES + 1)
    if len(content) > _MAX_KEY_BYTES:
        raise InputError(path, "It is over the limit of 10 MB for a key or a certificate.", "Check the path.")
    return content


def der_blocks(path: Path, label: str) -> list[bytes]:
    """Return the blocks of a PEM file that have this label, or the whole of a file that is not PEM."""
    content = read_small(path).removeprefix(b"\xef\xbb\xbf")
    if not pem.detect(content):
        return [content]
    return [block for kind, _, block in pem.unarmor(content, multiple=True) if kind == label]


def read_certificates(path: Path) -> list[Certificate]:
    """Return the certificates of a PEM or DER file. A file of anything else has none."""
    try:
        certificates = [Certificate.load(block, strict=True) for block in der_blocks(path, "CERTIFICATE")]
        return [certificate for certificate in certificates if certificate.subject.native is not None]
    except (ValueError, TypeError):
        return []


def certificates_in(folder: Path) -> list[Certificate]:
    files = [path for path in sorted(folder.glob("*")) if path.suffix.lower() in _SUFFIXES and path.is_file()]
    return [certificate for path in files for certificate in read_certificates(path)]


def as_pem(certificate: Certificate) -> bytes:
    return bytes(pem.armor("CERTIFICATE", certificate.dump()))


def fingerprint(certificate: Certificate) -> str:
    return str(certificate.sha256.hex())


def holder(certificate: Certificate) -> str:
    """Return the name, role and organisation that the certificate states. A typed name would prove nothing."""
    subject = certificate.subject.native
    values = [subject[key] for key in ("common_name", "title", "organization_name") if key in subject]
    parts = [part for value in values for part in (value if isinstance(value, list) else [value])]
    return printable(", ".join(parts) or certificate.subject.human_friendly)


def printable(text: str) -> str:
    """Keep a name from someone else's file from moving the cursor or starting a line of its own."""
    return "".join(character if character.isprintable() else " " for character in text)


def unfit_to_sign(certificate: Certificate, moment: datetime) -> str | None:
    """Return why the certificate may not sign at `moment`, as the end of a sentence about it."""
    if moment > certificate.not_valid_after:
        return f"expired on {certificate.not_valid_after:%Y-%m-%d}"
    if moment < certificate.not_valid_before:
        return f"is not valid before {certificate.not_valid_before:%Y-%m-%d %H:%M} UTC"
    # A certificate that states no key usage allows any (RFC 5280, 4.2.1.3).
    if certificate.key_usage_value is not None and "non_repudiation" not in certificate.key_usage_value.native:
        return "is not for signing documents (its key usage lacks nonRepudiation)"
    return None
