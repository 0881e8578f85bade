"""`verify`, `keygen` and `approve`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from validator.cli import options
from validator.cli.output import Exit, print_json
from validator.errors import InputError

if TYPE_CHECKING:
    from validator.register.pack import PackVerification
    from validator.signing import Signature, Verification

trust_option = click.option(
    "--trust",
    type=options.PATH,
    multiple=True,
    metavar="CERT",
    help="A signer's or authority's certificate. Repeatable.",
)


@click.command()
@click.argument("path", type=options.PATH)
@trust_option
@click.option("--require-approval", is_flag=True, help="Fail unless a person has approved the report.")
@click.option(
    "--sealed-by", type=options.PATH, multiple=True, metavar="CERT", help="The only certificate that may seal."
)
@click.option("--crl", type=options.PATH, multiple=True, metavar="FILE", help="A certificate revocation list.")
@options.as_json
def verify(
    path: Path,
    trust: tuple[Path, ...],
    require_approval: bool,
    sealed_by: tuple[Path, ...],
    crl: tuple[Path, ...],
    as_json: bool,
) -> Exit:
    """Check that a record or an assessor's pack is as it was sealed, and derive its verdicts again."""
    from validator import signing
    from validator.register.pack import is_pack, verify_pack

    if is_pack(path):
        return _show_pack(verify_pack(path, trust, require_approval, sealed_by, crl), as_json)
    return show_verification(signing.verify(path, trust, require_approval, sealed_by=sealed_by, crls=crl), as_json)


@click.command()
@click.option("--name", required=True, help="The laboratory, for a seal, or the person, for approvals.")
@click.option("--role", help='The person\'s role, such as "Laboratory director".')
@click.option("--organisation", "--organization", help="The hospital or company.")
@click.option(
    "--out",
    type=options.PATH,
    default="/keys" if options.IN_IMAGE else "keys",
    show_default=True,
    help="The folder for key.pem and cert.pem.",
)
@click.option("--days", type=click.IntRange(1, 36_500), default=3650, show_default=True, help="How long it can sign.")
@options.as_json
def keygen(name: str, role: str | None, organisation: str | None, out: Path, days: int, as_json: bool) -> None:
    """Make a signing key and its certificate.

    The passphrase comes from VALIDATOR_KEY_PASSPHRASE, the file named by VALIDATOR_KEY_PASSPHRASE_FILE, or a prompt.
    """
    from validator import signing

    made = signing.generate_key(out, name, role=role, organisation=organisation, days=days)
    if as_json:
        print_json(asdict(made) | {"expires": made.expires.isoformat()})
    else:
        click.echo(f"Key          {made.key}  (keep it secret; sign with --key {out})")
        click.echo(f"Certificate  {made.certificate}  (give it to whoever verifies, for --trust)")
        click.echo(f"Holder       {made.subject}, until {made.expires:%Y-%m-%d}\nFingerprint  {made.fingerprint}")
    if not made.encrypted:
        click.echo("warning: The key has no passphrase, so whoever can read the file can sign with it.", err=True)


@click.command()
@click.argument("folder", type=options.PATH)
@options.key
@click.option(
    "--meaning",
    type=click.Choice(["approval", "review"], case_sensitive=False),
    default="approval",
    show_default=True,
    help="What the signature means.",
)
@click.option(
    "--decision",
    "decisions",
    multiple=True,
    metavar="SCANNER[:TASK]=accept|reject",
    help="Whether the laboratory will use the scanner, for every task or for one. Repeatable.",
)
@click.option("--comment", metavar="TEXT", help="Signed with the rest. Needed to accept what did not pass.")
@trust_option
@options.timestamp_url
@options.as_json
def approve(
    folder: Path,
    key: str | None,
    meaning: str,
    decisions: tuple[str, ...],
    comment: str | None,
    trust: tuple[Path, ...],
    timestamp_url: str | None,
    as_json: bool,
) -> Exit:
    """Add your signature, with the name on your certificate, the time and any decision, to a report folder."""
    from validator import signing
    from validator.register.approvals import approve_and_enter

    if key is None:
        fix = 'Give your own key. "validator keygen --name NAME --role ROLE" makes one.'
        raise InputError("--key", "An approval needs the key of the person who gives it.", fix)
    before = signing.verify(folder, trust)
    if not before.ok:
        return show_verification(before, as_json)
    signed, warnings = approve_and_enter(before, signing.load_key(key, timestamp_url), meaning, decisions, comment)
    for warning in warnings:
        click.echo(f"warning: {warning}", err=True)
    after = signing.verify(folder)
    if as_json:
        print_json(after.to_dict() | {"file": str(signed), "warnings": warnings})
    else:
        click.echo(f"Wrote {signed}")
        for signature in after.signatures[len(before.signatures) :]:
            click.echo(f"Digitally signed by {signature.signer} at {_time(signature)}, meaning: {meaning}")
            for line in _stated(signature):
                click.echo(line)
    return Exit.OK if after.ok else Exit.NOT_VERIFIED


def show_verification(verification: "Verification", as_json: bool) -> Exit:
    if as_json:
        print_json(verification.to_dict())
    else:
        click.echo("\n".join(_summary(verification)))
    for problem in verification.problems:
        click.echo(f"error: {problem}", err=True)
    return Exit.OK if verification.ok else Exit.NOT_VERIFIED


def _show_pack(pack: "PackVerification", as_json: bool) -> Exit:
    if as_json:
        print_json(pack.to_dict())
    elif pack.ok and pack.seal:
        click.echo(f"VERIFIED: {pack.path} is as it was sealed, and its records bear out every clearance.")
        click.echo(f"Records   {len(pack.records):,}, each with its verdict derived again")
        click.echo(f"Seal      {pack.seal.signer} ({_standing(pack.seal)}), at {_time(pack.seal)}")
        for note in pack.notes:
            click.echo(f"Note      {note}")
    else:
        click.echo(f"NOT VERIFIED: {pack.path}")
    for problem in pack.problems:
        click.echo(f"error: {problem}", err=True)
    return Exit.OK if pack.ok else Exit.NOT_VERIFIED


def _summary(verification: "Verification") -> list[str]:
    record = verification.record
    if record is None:
        lines = [f"NOT VERIFIED: {verification.path}"]
    else:
        basis = f", derived again from {verification.kind.basis}" if verification.kind.basis else ""
        lines = [
            f"VERIFIED: {verification.path} is as it was sealed.",
            f"{'Report' if verification.results else 'Record':<9} {record.report_id}",
            f"Verdict   {record.verdict.upper().replace('_', ' ')}{basis}",
            f"Status    {_status(verification)}",
        ]
    for signature in verification.signatures:
        lines += [
            f"{signature.role:<9} {signature.signer} ({_standing(signature)})",
            f"{'':<9} at {_time(signature)}, {_time_source(signature)}",
            f"{'':<9} fingerprint {signature.fingerprint}",
        ]
        if verification.ok and signature.trusted is not False:
            lines += _stated(signature)
    return lines + [f"Note      {note}" for note in verification.notes]


def _stated(signature: "Signature") -> list[str]:
    from validator.signing.certificates import printable

    statement = signature.statement
    lines = [f"Decision  {one.decision} {printable(one.subject)} ({one.standing})" for one in statement.decisions]
    return [*lines, f"Comment   {printable(statement.comment)}"] if statement.comment else lines


def _status(verification: "Verification") -> str:
    if verification.approved:
        return "Approved"
    signed = any(signature.role == "Approval" for signature in verification.signatures)
    return "Sealed; its approval does not count, as the signer is outside --trust" if signed else "Sealed, not approved"


def _time(signature: "Signature") -> str:
    return f"{signature.time:%Y-%m-%d %H:%M:%S} UTC"


def _standing(signature: "Signature") -> str:
    return {None: "unchecked", True: "trusted", False: "not trusted"}[signature.trusted]


def _time_source(signature: "Signature") -> str:
    stamp = signature.time_stamp
    return f"time-stamped by {stamp.signer} ({_standing(stamp)})" if stamp else "by the signer's own clock"
