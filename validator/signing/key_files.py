"""Signing keys in PEM and PKCS#12 files."""

import getpass
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from asn1crypto import keys, pkcs12
from asn1crypto.x509 import Certificate
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_pem_private_key,
)
from cryptography.hazmat.primitives.serialization.pkcs12 import load_key_and_certificates
from pyhanko.sign import SimpleSigner
from pyhanko_certvalidator.registry import SimpleCertificateStore

from validator.errors import InputError
from validator.signing.certificates import certificates_in, read_certificates, read_small

VARIABLE = "VALIDATOR_KEY_PASSPHRASE"
FILE_VARIABLE = "VALIDATOR_KEY_PASSPHRASE_FILE"
HOW_TO_GIVE = f"Set {VARIABLE}, or {FILE_VARIABLE} to a file that holds it, or run in a terminal to be asked."

PEM_MARK = b"PRIVATE KEY-----"
MAKE_ONE = 'Give a PEM key, a PKCS#12 file, or a folder that holds one. "validator keygen" makes one.'


def _from_environment() -> bytes | None:
    if os.environ.get(VARIABLE):
        return os.fsencode(os.environ[VARIABLE])
    if os.environ.get(FILE_VARIABLE):
        return read_small(Path(os.environ[FILE_VARIABLE])).removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")
    return None


def existing_passphrase(source: str | Path, word: str = "passphrase") -> bytes:
    given = _from_environment()
    if given is None and sys.stdin.isatty():
        given = os.fsencode(getpass.getpass(f"Enter the {word} of {source}: "))
    if not given:
        raise InputError(source, f"It needs a {word}, and none was given.", HOW_TO_GIVE)
    return given


def new_passphrase() -> bytes | None:
    """Return the passphrase for a new key, or None to leave it unencrypted."""
    given = _from_environment()
    if given is None and sys.stdin.isatty():
        typed = getpass.getpass("Passphrase for the new key (empty for none): ")
        if typed and typed != getpass.getpass("The same again: "):
            raise InputError("passphrase", "The two entries differ.", "Run the command again.")
        given = os.fsencode(typed)
    return given or None


def file_signer(path: Path) -> SimpleSigner:
    """Load a key, or the only key in a folder. Its certificate is in the same file or beside it."""
    file = _only_key(path) if path.is_dir() else path
    content = read_small(file)
    key, certificates = _pem(file, content) if PEM_MARK in content else _pkcs12(file, content)
    if not _own(key, certificates):
        certificates += certificates_in(file.parent)
    own = _own(key, certificates)
    if not own:
        fix = "Put the key's certificate beside it as cert.pem."
        raise InputError(file, "No certificate in it or beside it belongs to this key.", fix)
    renewed_last = max(own, key=lambda certificate: certificate.not_valid_after)
    return simple_signer(key, renewed_last, _issuers(renewed_last, certificates))


def simple_signer(key: PrivateKeyTypes, certificate: Certificate, chain: Iterable[Certificate] = ()) -> SimpleSigner:
    key_info = keys.PrivateKeyInfo.load(key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption()))
    return SimpleSigner(certificate, key_info, SimpleCertificateStore.from_certs(chain))


def _only_key(folder: Path) -> Path:
    files = [path for path in sorted(folder.glob("[!.]*")) if path.is_file()]
    found = [
        path
        for path in files
        if path.suffix.lower() in {".p12", ".pfx"}
        or (path.suffix.lower() in {".pem", ".key"} and PEM_MARK in read_small(path))
    ]
    if not found:
        raise InputError(folder, "It holds no private key (.pem, .key, .p12 or .pfx).", MAKE_ONE)
    if len(found) > 1:
        names = ", ".join(path.name for path in found)
        raise InputError(folder, f"It holds more than one private key: {names}.", "Give the one to use as --key.")
    return found[0]


def _pem(file: Path, content: bytes) -> tuple[PrivateKeyTypes, list[Certificate]]:
    passphrase = existing_passphrase(file) if b"ENCRYPTED" in content else None
    try:
        return load_pem_private_key(content, passphrase), read_certificates(file)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        if passphrase:
            raise _wrong_passphrase(file) from None
        raise InputError(file, "The private key in it is damaged or of an unknown kind.", MAKE_ONE) from None


def _pkcs12(file: Path, content: bytes) -> tuple[PrivateKeyTypes, list[Certificate]]:
    try:
        pkcs12.Pfx.load(content)["version"]
    except (ValueError, TypeError):
        raise InputError(file, "It holds no private key.", MAKE_ONE) from None
    try:
        key, own, others = load_key_and_certificates(content, None)
    except ValueError:
        try:
            key, own, others = load_key_and_certificates(content, existing_passphrase(file))
        except ValueError:
            raise _wrong_passphrase(file) from None
    if key is None:
        raise InputError(file, "It holds no private key.", "Export it again, with the private key.")
    return key, [Certificate.load(item.public_bytes(Encoding.DER)) for item in (own, *others) if item]


def _wrong_passphrase(file: Path) -> InputError:
    return InputError(file, "The passphrase is wrong, or the file is damaged.", HOW_TO_GIVE)


def _own(key: PrivateKeyTypes, certificates: list[Certificate]) -> list[Certificate]:
    public = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return [certificate for certificate in certificates if certificate.public_key.dump() == public]


def _issuers(certificate: Certificate, candidates: list[Certificate]) -> list[Certificate]:
    """Return the authorities above the certificate, so that no unrelated one is put into a signature."""
    chain = [certificate]
    for link in chain:
        known = {item.sha256 for item in chain}
        chain += [item for item in candidates if item.ca and item.subject == link.issuer and item.sha256 not in known]
    return chain[1:]
