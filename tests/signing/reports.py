"""Report folders with true results around a one-page PDF, which is quick to make."""

import shutil
from functools import cache
from io import BytesIO

import pytest
from pypdf import PdfWriter

from tests.report.build import build_results
from validator.cli import invoke
from validator.profile import profile_yaml
from validator.signing import verify
from validator.signing.checksums import SUMS, SUMS_SIGNATURE, with_checksums
from validator.signing.folder import sealing
from validator.signing.sealed_pdf import seal_pdf

BOXES = {"Review": (0, (50, 50, 280, 110)), "Approval": (0, (310, 50, 540, 110))}


def needs(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs the program {program}")


def run(*arguments):
    return invoke([str(argument) for argument in arguments])


@cache
def failed_results():
    return build_results(scanners={"AT2": 0, "GT450": 1.4}, cases=60, heads=1)


def one_page_pdf(attachments):
    writer, pdf = PdfWriter(), BytesIO()
    writer.add_blank_page(595, 842)
    for name, content in attachments.items():
        writer.add_attachment(name, content)
    writer.write(pdf)
    return pdf.getvalue()


def report_files(results, replaced=None):
    """`replaced` stands in for results.json or profile.yaml, both loose and embedded."""
    embedded = {"results.json": results.to_json(), "profile.yaml": profile_yaml(results.profile).encode()}
    embedded |= replaced or {}
    return {"report.pdf": one_page_pdf(embedded), "report.html": b"<p>Report", "cases.csv": b"case\n", **embedded}


def results_for(key, results=None, **changes):
    return (results or failed_results()).model_copy(update={"seal": key.record, **changes})


def publish(folder, files, boxes, key):
    with sealing(folder, files, boxes, key):
        return folder


def publish_report(out, key, results=None, **changes):
    results = results_for(key, results, **changes)
    folder = out / "reports" / results.report_id
    publish(folder, report_files(results), BOXES, key)
    return folder


def seal_unchecked(folder, files, key):
    """Write the folder as someone would who holds a key and skips the product's own checks."""
    folder.mkdir(exist_ok=True)
    for name, content in (files | {"report.pdf": seal_pdf(files["report.pdf"], BOXES, key)}).items():
        (folder / name).write_bytes(content)
    return sign_checksums(folder, key)


def sign_checksums(folder, key):
    files = {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(SUMS)}
    signed = with_checksums(files, key, time_stamp=False)
    for name in (SUMS, SUMS_SIGNATURE):
        (folder / name).write_bytes(signed[name])
    return folder


def flipped(content, position, mask=1):
    return content[:position] + bytes([content[position] ^ mask]) + content[position + 1 :]


def refused(path, *words, **options):
    """Whether verification fails, hands out no results, and says these words. What it said is shown otherwise."""
    verification = verify(path, **options)
    print(verification.problems)
    said = all(word in " ".join(verification.problems) for word in words)
    return said and not verification.ok and verification.results is None
