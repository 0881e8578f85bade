"""Who signed, and when: trust, expiry, revocation and time stamps."""

from datetime import datetime, timedelta

import pytest
from asn1crypto import cms
from cryptography.hazmat.primitives.serialization import Encoding

from tests.pipeline.sites import score_site
from tests.signing.authority import days, issue, revocation_list, serving, time_stamper
from tests.signing.reports import flipped, publish_report, refused, report_files, results_for, run, seal_unchecked
from validator.cli import invoke
from validator.errors import InputError
from validator.signing import keys, load_key, signature, verify
from validator.signing.signature import NotVerified
from validator.signing.trust import Trust


def shift_clock(monkeypatch, module, count):
    class Shifted(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(days=count)

    monkeypatch.setattr(f"{module}.datetime", Shifted)


def test_without_trust_the_signer_is_unchecked_and_the_fingerprint_printed(sealed, laboratory, capsys):
    assert run("verify", sealed) == 0
    printed = capsys.readouterr().out
    assert "The signer is unchecked" in printed
    assert laboratory.fingerprint in printed


def test_trust_is_the_signer_or_an_authority_as_pem_der_bundle_or_folder(sealed, laboratory, authority, director):
    der, bundle = sealed.parent / "authority.cer", sealed.parent / "bundle.pem"
    der.write_bytes(authority.certificate.public_bytes(Encoding.DER))
    bundle.write_bytes(
        b"\xef\xbb\xbf" + (director.cert.read_bytes() + authority.cert.read_bytes()).replace(b"\n", b"\r\n")
    )
    for trust in (laboratory.cert, authority.cert, der, bundle, laboratory.folder, [director.cert, laboratory.cert]):
        verification = verify(sealed, trust)
        assert (verification.ok, verification.signatures[0].trusted, verification.notes) == (True, True, ())


def test_trust_that_holds_no_certificate_is_bad_input_and_never_ignored(sealed, laboratory, tmp_path):
    (tmp_path / "empty").mkdir()
    for trust in (tmp_path / "absent.pem", tmp_path / "empty", laboratory.folder / "key.pem", sealed / "report.pdf"):
        assert run("verify", sealed, "--trust", trust) == 2


def test_a_reseal_by_a_key_outside_trust(tmp_path, laboratory, authority):
    false_authority = issue(tmp_path / "false", "Test authority", ca=True)
    twin = issue(tmp_path / "twin", "Pathology laboratory", false_authority)
    (twin.folder / "chain.pem").write_bytes(false_authority.cert.read_bytes())
    folder = publish_report(tmp_path, load_key(twin.folder))
    assert verify(folder).ok
    for trust in (laboratory.cert, authority.cert):
        assert run("verify", folder, "--trust", trust) == 5
        assert refused(folder / "report.pdf", "outside --trust", trust=trust)


def test_a_reseal_of_the_same_results_is_found_even_without_trust(tmp_path, laboratory):
    files = report_files(results_for(load_key(laboratory.folder)))
    assert refused(seal_unchecked(tmp_path / "report", files, load_key(None)), "sealed again")


def test_a_colleague_of_the_same_authority_may_not_seal(tmp_path, sealed, laboratory, director, authority):
    folder = publish_report(tmp_path, load_key(director.folder))
    assert run("verify", folder, "--trust", authority.cert) == 0
    assert run("verify", folder, "--trust", authority.cert, "--sealed-by", laboratory.cert) == 5
    assert run("verify", sealed, "--sealed-by", laboratory.cert) == 0


def test_a_pinned_person_cannot_certify_others(tmp_path, director):
    deputy = issue(tmp_path / "deputy", "Deputy", director)
    assert refused(publish_report(tmp_path, load_key(deputy.folder)), "outside --trust", trust=director.cert)


def test_an_intermediate_authority_travels_in_the_signature(tmp_path, authority):
    intermediate = issue(tmp_path / "intermediate", "Hospital authority", authority, ca=True)
    signer = issue(tmp_path / "signer", "Pathology", intermediate)
    (signer.folder / "chain.crt").write_bytes(intermediate.cert.read_bytes())
    folder = publish_report(tmp_path, load_key(signer.folder))
    assert verify(folder, trust=authority.cert).ok
    crl = revocation_list(tmp_path / "crl.pem", authority, intermediate, days(-1))
    assert refused(folder, "revoked", trust=authority.cert, crls=crl)


def test_damage_to_a_carried_authority_is_a_refusal_and_never_a_fault(tmp_path, authority):
    intermediate = issue(tmp_path / "intermediate", "Hospital authority", authority, ca=True)
    signer = issue(tmp_path / "signer", "Pathology", intermediate)
    (signer.folder / "chain.crt").write_bytes(intermediate.cert.read_bytes())
    signed, trust = load_key(signer.folder).sign(b"text", time_stamp=False), Trust.load(authority.cert)
    start = signed.index(intermediate.certificate.tbs_certificate_bytes)
    for position in range(start, start + 130):
        try:
            damaged = signature.check_detached(flipped(signed, position), b"text", "Seal")
        except NotVerified:
            continue
        assert (trust.applied_to(damaged).trusted, trust.revocation(damaged)) == (False, None)


def test_a_one_time_key_proves_integrity_and_not_identity(tmp_path):
    key = load_key(None)
    (tmp_path / "cert.pem").write_bytes(key.certificate_pem)
    verification = verify(publish_report(tmp_path, key), trust=tmp_path / "cert.pem")
    assert verification.ok
    assert "integrity and not identity" in verification.notes[0]
    assert not any(b"PRIVATE KEY" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_report_outlives_its_certificate_and_its_authority(tmp_path, monkeypatch, capsys):
    old_authority = issue(tmp_path / "authority", "Former authority", ca=True, end=-100)
    old = issue(tmp_path / "old", "Former laboratory", old_authority, end=-200)
    with monkeypatch.context() as past:
        for module in (keys.__name__, "pyhanko.sign.signers.pdf_signer", "pyhanko.sign.signers.pdf_cms"):
            shift_clock(past, module, -300)
        folder = publish_report(tmp_path, load_key(old.folder))
    for trust in ((), ("--trust", old.cert), ("--trust", old_authority.cert)):
        assert run("verify", folder, *trust) == 0
        assert f"expired on {days(-200):%Y-%m-%d}. It was valid at the time of signing" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "words"), [({"end": -1}, "expired"), ({"usage": ["digital_signature"]}, "nonRepudiation")]
)
def test_pinning_does_not_excuse_a_certificate_that_could_not_sign(tmp_path, monkeypatch, options, words):
    unfit = issue(tmp_path / "unfit", "Unfit", **options)
    with monkeypatch.context() as careless:
        for module in (keys, signature):
            careless.setattr(module, "unfit_to_sign", lambda *arguments: None)
        folder = publish_report(tmp_path, load_key(unfit.folder))
    assert refused(folder, words, trust=unfit.cert)
    assert refused(folder / "report.pdf", words, trust=unfit.cert)


def test_a_revoked_seal(sealed, laboratory, director, authority, tmp_path):
    for holder, code in ((director, 0), (laboratory, 5)):
        crl = revocation_list(tmp_path / "crl.pem", authority, holder, days(1))
        assert run("verify", sealed, "--trust", authority.cert, "--crl", crl) == code
    assert run("verify", sealed, "--crl", authority.cert) == 2


def test_a_time_stamp(tmp_path, laboratory, authority, stamp_url):
    folder = publish_report(tmp_path, load_key(laboratory.folder, stamp_url))
    for trust, trusted in ((None, None), (laboratory.cert, False), (authority.cert, True)):
        verification = verify(folder, trust)
        stamp = verification.signatures[0].time_stamp
        assert (verification.ok, stamp.signer, stamp.trusted) == (True, "Test time stamps", trusted)
        assert abs(stamp.time - days(0)) < timedelta(minutes=5)
    later = revocation_list(tmp_path / "later.pem", authority, laboratory, days(1))
    earlier = revocation_list(tmp_path / "earlier.pem", authority, laboratory, days(-1))
    assert "after its trusted time stamp" in verify(folder, authority.cert, crls=later).notes[0]
    assert refused(folder, "revoked", trust=laboratory.cert, crls=later)
    assert refused(folder, "revoked", trust=authority.cert, crls=earlier)


def test_a_time_stamp_moved_from_another_signature(laboratory, stamp_url):
    key = load_key(laboratory.folder, stamp_url)
    own, other = (cms.ContentInfo.load(key.sign(text, time_stamp=True)) for text in (b"own", b"other"))
    own["content"]["signer_infos"][0]["unsigned_attrs"] = other["content"]["signer_infos"][0]["unsigned_attrs"]
    with pytest.raises(NotVerified, match="belongs to another signature"):
        signature.check_detached(own.dump(), b"own", "Seal")


@pytest.mark.parametrize("reply", [b"", b"<html>", bytes.fromhex("30053003020102")], ids=["down", "junk", "rejection"])
def test_a_time_stamp_service_that_does_not_work_is_found_at_the_start(reply):
    with serving(lambda query: reply) as url, pytest.raises(InputError, match="no valid RFC 3161 time stamp"):
        load_key(None, url)


@pytest.mark.usefixtures("stamp_url")
def test_a_service_that_fails_later_leaves_no_report(tmp_path):
    answers = [time_stamper(issue(tmp_path / "tsa", "Stamps", stamps=True))]
    with serving(lambda query: answers[-1](query)) as url:
        key = load_key(None, url)
        answers.append(lambda query: b"")
        with pytest.raises(InputError, match="--timestamp-url"):
            publish_report(tmp_path, key)
    assert not (tmp_path / "reports").exists()


def test_a_lock_carries_its_time_stamp_and_is_trusted_like_a_report(tmp_path, laboratory, authority, stamp_url):
    data, out = score_site(tmp_path / "data"), tmp_path / "out"
    flags = ("--data", data, "--out", out, "--key", laboratory.folder, "--timestamp-url", stamp_url)
    assert invoke(["lock", "--profile", "scores-only", *map(str, flags)]) == 0
    found = verify(next(out.glob("locks/*")), trust=authority.folder / "cert.pem")
    (seal,) = found.signatures
    assert (found.ok, found.kind.name, seal.trusted, seal.time_stamp.trusted) == (True, "lock", True, True)
