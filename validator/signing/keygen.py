"""New ECDSA P-256 keys with self-signed certificates."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from asn1crypto.x509 import Certificate
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from validator.errors import InputError
from validator.signing.certificates import as_pem, fingerprint, holder
from validator.signing.key_files import new_passphrase

# Another machine's clock may run behind this one's.
CLOCK_ALLOWANCE = timedelta(hours=1)
SIGNING_ONLY = x509.KeyUsage(
    digital_signature=True,
    content_commitment=True,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=False,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


@dataclass(frozen=True)
class GeneratedKey:
    key: Path
    certificate: Path
    subject: str
    fingerprint: str
    expires: datetime
    encrypted: bool


def self_signed(
    name: str, days: int, role: str | None = None, organisation: str | None = None
) -> tuple[ec.EllipticCurvePrivateKey, Certificate]:
    parts = {NameOID.COMMON_NAME: name, NameOID.TITLE: role, NameOID.ORGANIZATION_NAME: organisation}
    subject = x509.Name([x509.NameAttribute(kind, text.strip()) for kind, text in parts.items() if text])
    key = ec.generate_private_key(ec.SECP256R1())
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - CLOCK_ALLOWANCE)
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(SIGNING_ONLY, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    return key, Certificate.load(certificate.public_bytes(serialization.Encoding.DER))


def generate_key(
    folder: Path, name: str, *, role: str | None = None, organisation: str | None = None, days: int = 3650
) -> GeneratedKey:
    """Write `key.pem` and `cert.pem`. The folder then serves as `--key`, and the certificate as `--trust`."""
    if not 0 < len(name.strip().encode()) <= 64:
        cause = "A certificate's name has 1 to 64 bytes (about 20 letters of a non-Latin script)."
        raise InputError("--name", cause, "Give the name alone, and the rest as --role and --organisation.")
    key_path, certificate_path = folder / "key.pem", folder / "cert.pem"
    for path in (key_path, certificate_path):
        if os.path.lexists(path):
            raise InputError(path, "It exists, and a key is never replaced.", "Give another folder as --out.")
    passphrase = new_passphrase()
    key, certificate = self_signed(name, days, role, organisation)
    encryption = serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        key_path.touch(mode=0o600, exist_ok=False)
        key_path.write_bytes(
            key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
        )
        certificate_path.write_bytes(as_pem(certificate))
    except OSError as error:
        raise InputError(folder, f"It cannot be written: {error.strerror}.", "Give another folder as --out.") from None
    expires = certificate.not_valid_after
    return GeneratedKey(
        key_path, certificate_path, holder(certificate), fingerprint(certificate), expires, passphrase is not None
    )
