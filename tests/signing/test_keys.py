"""Keys as laboratories keep them, and what is wrong with one being found when it is loaded."""

import getpass
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
    pkcs12,
)

from tests.signing.authority import issue
from tests.signing.reports import needs, publish_report, run
from validator.errors import InputError
from validator.signing import load_key, verify
from validator.signing.key_files import FILE_VARIABLE, VARIABLE
from validator.signing.keygen import self_signed

SOFTHSM = [
    path for folder in ("/usr/lib", "/usr/lib64", "/usr/local/lib") for path in Path(folder).glob("softhsm/*.so")
]


def test_what_keygen_writes_serves_as_key_and_as_trust(tmp_path, capsys):
    keys = tmp_path / "keys"
    assert run("keygen", "--name", "Patologia Łódź", "--organisation", "Szpital", "--out", keys, "--json") == 0
    printed = capsys.readouterr()
    made = json.loads(printed.out)
    assert "no passphrase" in printed.err
    assert (keys / "key.pem").stat().st_mode & 0o777 == 0o600
    for path in (keys, keys / "key.pem"):
        record = load_key(str(path)).record
        assert (record.subject, record.fingerprint) == ("Patologia Łódź, Szpital", made["fingerprint"])
        assert not record.self_issued
    assert run("verify", publish_report(tmp_path, load_key(keys)), "--trust", made["certificate"]) == 0


def test_keygen_never_replaces_a_key_and_refuses_an_impossible_name(tmp_path):
    assert run("keygen", "--name", "Pathology", "--out", tmp_path) == 0
    key = (tmp_path / "key.pem").read_bytes()
    assert run("keygen", "--name", "Pathology", "--out", tmp_path) == 2
    assert (tmp_path / "key.pem").read_bytes() == key
    for name in (" ", "x" * 65):
        assert run("keygen", "--name", name, "--out", tmp_path / "other") == 2
    assert run("keygen", "--name", "Pathology", "--out", tmp_path / "key.pem" / "below") == 2


def test_a_passphrase_comes_from_the_environment_a_file_or_a_prompt(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, "größer als 8")
    assert run("keygen", "--name", "Pathology", "--out", tmp_path) == 0
    assert b"ENCRYPTED" in (tmp_path / "key.pem").read_bytes()
    record = load_key(tmp_path).record
    monkeypatch.setenv(VARIABLE, "another")
    with pytest.raises(InputError, match="passphrase is wrong"):
        load_key(tmp_path)
    monkeypatch.delenv(VARIABLE)
    with pytest.raises(InputError, match="needs a passphrase"):
        load_key(tmp_path)

    (tmp_path / "secret.txt").write_bytes("größer als 8\r\n".encode("utf-8-sig"))
    monkeypatch.setenv(FILE_VARIABLE, str(tmp_path / "secret.txt"))
    assert load_key(tmp_path).record == record
    monkeypatch.delenv(FILE_VARIABLE)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(getpass, "getpass", lambda prompt: "größer als 8")
    assert load_key(tmp_path).record == record


def test_a_mistyped_new_passphrase_makes_no_key(tmp_path, monkeypatch):
    typed = iter(["one", "two"])
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(getpass, "getpass", lambda prompt: next(typed))
    assert run("keygen", "--name", "Pathology", "--out", tmp_path) == 2
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("passphrase", [None, "secret"])
def test_pkcs12_with_rsa(tmp_path, monkeypatch, authority, passphrase):
    holder = issue(tmp_path / "pem", "Pathology", authority, key=rsa.generate_private_key(65537, 2048))
    encryption = BestAvailableEncryption(passphrase.encode()) if passphrase else NoEncryption()
    (tmp_path / "seal.PFX").write_bytes(
        pkcs12.serialize_key_and_certificates(
            b"seal", holder.key, holder.certificate, [authority.certificate], encryption
        )
    )
    if passphrase:
        monkeypatch.setenv(VARIABLE, "another")
        with pytest.raises(InputError, match="passphrase is wrong"):
            load_key(tmp_path / "seal.PFX")
        monkeypatch.setenv(VARIABLE, passphrase)
    assert verify(publish_report(tmp_path, load_key(tmp_path)), trust=authority.cert).ok


def test_key_and_certificates_in_one_file_in_any_order(tmp_path, laboratory, authority):
    key = laboratory.key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    (tmp_path / "all.pem").write_bytes(
        b"Bag Attributes\n" + authority.cert.read_bytes() + key + laboratory.cert.read_bytes()
    )
    assert load_key(tmp_path / "all.pem").record.fingerprint == laboratory.fingerprint


def test_a_key_made_by_openssl_with_its_defaults(tmp_path):
    needs("openssl")
    kind = "-newkey ec -pkeyopt ec_paramgen_curve:P-384"
    command = f"openssl req -x509 {kind} -noenc -keyout lab.key -out lab.crt -subj /CN=Lab"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    assert verify(publish_report(tmp_path, load_key(tmp_path / "lab.key")), trust=tmp_path / "lab.crt").ok


def test_a_renewed_certificate_is_preferred(tmp_path):
    old = issue(tmp_path, "Pathology", end=-1)
    old.cert.rename(tmp_path / "a-old.pem")
    new = issue(tmp_path, "Pathology", key=old.key)
    assert load_key(tmp_path).record.fingerprint == new.fingerprint


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"end": -1}, "certificate expired on"),
        ({"start": 1}, "not valid before"),
        ({"usage": ["digital_signature"]}, "lacks nonRepudiation"),
        ({"key": ed25519.Ed25519PrivateKey.generate()}, "ECDSA key of 256 bits"),
        ({"key": ec.generate_private_key(ec.SECP224R1())}, "ECDSA key of 256 bits"),
    ],
)
def test_a_certificate_that_cannot_sign(tmp_path, authority, options, words):
    with pytest.raises(InputError, match=words):
        load_key(issue(tmp_path, "Pathology", authority, **options).folder)


def test_what_is_no_key(tmp_path, laboratory, director):
    def refusal(path):
        with pytest.raises(InputError) as caught:
            load_key(path)
        return caught.value.cause

    assert "empty" in refusal("")
    assert "cannot be read" in refusal(tmp_path / "absent.pem")
    assert "no private key" in refusal(tmp_path)
    assert "no private key" in refusal(laboratory.cert)
    shutil.copy(laboratory.folder / "key.pem", tmp_path)
    shutil.copy(director.cert, tmp_path)
    assert "No certificate in it or beside it" in refusal(tmp_path)
    (tmp_path / "cut.key").write_bytes((tmp_path / "key.pem").read_bytes()[:90])
    assert "damaged" in refusal(tmp_path / "cut.key")
    assert "more than one private key: cut.key, key.pem" in refusal(tmp_path)


def test_each_one_time_key_is_new():
    assert self_signed("a", 1)[1].public_key.dump() != self_signed("a", 1)[1].public_key.dump()
    assert load_key(None).record.self_issued


@pytest.fixture(scope="module")
def token(tmp_path_factory, authority):
    """A SoftHSM token with an EC key, an RSA key, and a key under another's certificate. Yields a maker of URIs."""
    needs("softhsm2-util")
    if not SOFTHSM:
        pytest.skip("needs SoftHSM's library")
    import pkcs11
    from pkcs11.util.x509 import decode_x509_certificate

    folder = tmp_path_factory.mktemp("token")
    (folder / "softhsm2.conf").write_text(f"directories.tokendir = {folder}\n")
    holders = {
        "ec seal": issue(folder / "ec", "EC token", authority),
        "rsa": issue(folder / "rsa", "RSA token", authority, key=rsa.generate_private_key(65537, 2048)),
        "mismatched": issue(folder / "other", "Other", authority),
    }
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("SOFTHSM2_CONF", str(folder / "softhsm2.conf"))
        commands = [["--init-token", "--free", "--label", "lab", "--so-pin", "5678"]]
        for number, (label, holder) in enumerate(holders.items(), 1):
            commands += [
                ["--import", holder.folder / "key.pem", "--token", "lab", "--label", label, "--id", f"0{number}"]
            ]
        for command in commands:
            subprocess.run(["softhsm2-util", *command, "--pin", "1234"], check=True, capture_output=True)
        holders["mismatched"] = holders["ec seal"]
        with pkcs11.lib(str(SOFTHSM[0])).get_token(token_label="lab").open(rw=True, user_pin="1234") as session:
            for number, (label, holder) in enumerate(holders.items(), 1):
                names = {
                    pkcs11.Attribute.LABEL: label,
                    pkcs11.Attribute.ID: bytes([number]),
                    pkcs11.Attribute.TOKEN: True,
                }
                session.create_object(decode_x509_certificate(holder.certificate.public_bytes(Encoding.DER)) | names)
        yield lambda path: f"pkcs11:{path}?module-path={SOFTHSM[0]}"


@pytest.mark.parametrize(("path", "signer"), [("object=ec%20seal", "EC token"), ("id=%02;type=private", "RSA token")])
def test_a_token_seals(token, tmp_path, monkeypatch, authority, path, signer):
    monkeypatch.setenv(VARIABLE, "1234")
    verification = verify(publish_report(tmp_path, load_key(token(f"token=lab;{path}"))), trust=authority.cert)
    assert (verification.ok, verification.signatures[0].signer) == (True, signer)


@pytest.mark.parametrize(
    ("path", "pin", "words"),
    [
        ("token=lab;object=rsa", "0000", "PIN is wrong"),
        ("token=lab;object=rsa", "", "needs a PIN"),
        ("token=other;object=rsa", "1234", "No token"),
        ("token=lab;object=absent", "1234", "Could not find"),
        ("token=lab;object=mismatched", "1234", "does not belong to its certificate"),
        ("token=lab;objekt=rsa", "1234", '"objekt" is not an attribute'),
        ("token=lab", "1234", "an object or an id"),
    ],
)
def test_a_token_that_cannot_sign(token, monkeypatch, path, pin, words):
    monkeypatch.setenv(VARIABLE, pin)
    with pytest.raises(InputError, match=words):
        load_key(token(path))


def test_a_missing_token_library(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, "1234")
    with pytest.raises(InputError, match="token cannot be used"):
        load_key(f"pkcs11:object=seal?module-path={tmp_path}/absent.so")


def test_a_pin_on_the_command_line_is_refused_and_not_repeated():
    with pytest.raises(InputError, match="never taken from the URI") as caught:
        load_key("pkcs11:object=seal?module-path=library.so&pin-value=9876")
    assert "9876" not in str(caught.value)
