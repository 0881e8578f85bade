"""The key that seals or approves, wherever it is kept. Loading it proves that it can sign."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from asn1crypto.x509 import Certificate
from pyhanko.sign import Signer
from pyhanko.sign.timestamps import HTTPTimeStamper, TimeStamper, TimestampRequestError

from validator.errors import InputError
from validator.results.record import SealRecord
from validator.signing.certificates import as_pem, fingerprint, holder, unfit_to_sign
from validator.signing.key_files import file_signer, simple_signer
from validator.signing.keygen import self_signed
from validator.signing.signature import NotVerified, check_detached, unreadable_as, wait_for

ONE_TIME_NAME = "validator one-time seal"
# Its private key is gone within the run, so a long life costs nothing and spares other tools a complaint.
ONE_TIME_DAYS = 36_500
TIMESTAMP_TIMEOUT_S = 20


@dataclass(frozen=True)
class SigningKey:
    source: str
    certificate: Certificate
    open_signer: Callable[[], AbstractContextManager[Signer]]
    self_issued: bool = False
    stamper: TimeStamper | None = None

    @property
    def record(self) -> SealRecord:
        return SealRecord(
            subject=holder(self.certificate),
            fingerprint=fingerprint(self.certificate),
            self_issued=self.self_issued,
            time_stamped=self.stamper is not None,
        )

    @property
    def certificate_pem(self) -> bytes:
        return as_pem(self.certificate)

    @contextmanager
    def signer(self) -> Iterator[Signer]:
        """Yield the signer. pyHanko would sign with an expired certificate, and the result would never verify."""
        if reason := unfit_to_sign(self.certificate, datetime.now(UTC)):
            fix = 'Get a new certificate from your authority, or make a key with "validator keygen".'
            raise InputError(self.source, f"Its certificate {reason}.", fix)
        try:
            with self.open_signer() as signer:
                yield signer
        except TimestampRequestError:
            raise _no_time_stamp() from None

    def sign(self, content: bytes, *, time_stamp: bool) -> bytes:
        """Return a detached CMS signature, in DER."""
        stamper = self.stamper if time_stamp else None
        with self.signer() as signer:
            signing = signer.async_sign_general_data(content, "sha256", use_cades=True, timestamper=stamper)
            return bytes(wait_for(signing).dump())


class _Stamper(HTTPTimeStamper):
    async def async_timestamp(self, message_digest: bytes, md_algorithm: str) -> object:
        try:
            with unreadable_as("The answer is not a time stamp."):
                return await super().async_timestamp(message_digest, md_algorithm)
        except NotVerified as error:
            raise TimestampRequestError from error


def load_key(key: str | Path | None, timestamp_url: str | None = None) -> SigningKey:
    """Return the key in a file, a folder or a token; with None, one that is made now and never stored.

    It makes a trial signature, so that whatever would stop the seal is found before the work begins.
    """
    source = "--key" if key is None else str(key)
    open_signer = _opener(key)
    with open_signer() as signer:
        certificate: Certificate = signer.signing_cert
    public = certificate.public_key
    if public.algorithm not in {"rsa", "ec"} or public.bit_size < (2048 if public.algorithm == "rsa" else 256):
        cause = "A PDF seal needs an ECDSA key of 256 bits or more, or an RSA key of 2048 bits or more."
        raise InputError(source, cause, 'Use another key. "validator keygen" makes one.')
    loaded = SigningKey(source, certificate, open_signer, key is None, _stamper(timestamp_url))
    _try_out(loaded)
    return loaded


def _opener(key: str | Path | None) -> Callable[[], AbstractContextManager[Signer]]:
    if str(key).lower().startswith("pkcs11:"):
        from validator.signing.key_token import Token

        return Token(str(key)).signer
    if key == "":
        raise InputError("--key", "It is empty.", "Give the key's path, or leave the flag out.")
    signer = simple_signer(*self_signed(ONE_TIME_NAME, ONE_TIME_DAYS)) if key is None else file_signer(Path(key))
    return lambda: nullcontext(signer)


def _stamper(url: str | None) -> TimeStamper | None:
    if url is None:
        return None
    if not url.lower().startswith(("http://", "https://")):
        raise InputError("--timestamp-url", "It is not an HTTP address.", "Start it with http:// or https://.")
    return _Stamper(url, timeout=TIMESTAMP_TIMEOUT_S)


def _try_out(key: SigningKey) -> None:
    try:
        check_detached(key.sign(b"trial", time_stamp=False), b"trial", "Seal")
    except NotVerified:
        fix = "Use the certificate that was issued for this key."
        raise InputError(key.source, "The key does not belong to its certificate.", fix) from None
    try:
        if key.stamper:
            check_detached(key.sign(b"trial", time_stamp=True), b"trial", "Seal")
    except NotVerified:
        raise _no_time_stamp() from None


def _no_time_stamp() -> InputError:
    fix = "Check the address and that this machine can reach it, or leave the flag out."
    return InputError("--timestamp-url", "The service gave no valid RFC 3161 time stamp.", fix)
