"""Signing keys on a PKCS#11 token, named by an RFC 7512 URI."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote_to_bytes

import pkcs11
from pyhanko.config.pkcs11 import TokenCriteria
from pyhanko.sign import Signer
from pyhanko.sign.pkcs11 import PKCS11Signer, open_pkcs11_session

from validator.errors import InputError
from validator.signing.key_files import HOW_TO_GIVE, existing_passphrase

FORM = 'Write it as "pkcs11:token=LABEL;object=LABEL?module-path=/path/to/library.so".'
# p11tool prints the last three in every URI, and they add nothing to the token's label or serial number.
KNOWN = {"token", "serial", "object", "id", "module-path", "model", "manufacturer", "type"}


class Token:
    """Each signature opens a session of its own, since a session would not outlive hours of extraction."""

    def __init__(self, uri: str) -> None:
        parts = [part for part in uri[len("pkcs11:") :].replace("?", ";").replace("&", ";").split(";") if part]
        self.attributes = {name: unquote_to_bytes(value) for name, _, value in (part.partition("=") for part in parts)}
        if {"pin-value", "pin-source"} & self.attributes.keys():
            raise InputError("--key", "A PIN is never taken from the URI.", HOW_TO_GIVE)
        if unknown := sorted(self.attributes.keys() - KNOWN):
            raise InputError("--key", f'"{unknown[0]}" is not an attribute that can be used.', FORM)
        if "module-path" not in self.attributes or not {"object", "id"} & self.attributes.keys():
            raise InputError("--key", "The URI needs a module-path, and an object or an id.", FORM)
        self.uri = uri
        self.pin = os.fsdecode(existing_passphrase(uri, "PIN"))

    @contextmanager
    def signer(self) -> Iterator[Signer]:
        criteria = TokenCriteria(label=self._text("token"), serial=self.attributes.get("serial"))
        module = os.fsdecode(self.attributes["module-path"])
        try:
            with open_pkcs11_session(module, token_criteria=criteria, user_pin=self.pin) as session:
                signer = PKCS11Signer(session, key_label=self._text("object"), key_id=self.attributes.get("id"))
                # Many tokens have no mechanism that both hashes and signs with an EC key.
                signer.use_raw_mechanism = signer.signing_cert.public_key.algorithm == "ec"
                yield signer
        except (pkcs11.PinIncorrect, pkcs11.PinLenRange):
            raise InputError(self.uri, "The PIN is wrong. Tokens lock after a few wrong ones.", HOW_TO_GIVE) from None
        except pkcs11.PKCS11Error as error:
            cause = f"The token cannot be used: {str(error).rstrip('.') or type(error).__name__}."
            fix = "Check the library's path, that the token is in, and that key and certificate share a label or id."
            raise InputError(self.uri, cause, fix) from None

    def _text(self, name: str) -> str | None:
        return os.fsdecode(self.attributes[name]) if name in self.attributes else None
