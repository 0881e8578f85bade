"""Writing a report folder: sealed, checked, and whole or not at all."""

from collections.abc import Mapping
from pathlib import Path

from validator.signing.checksums import folder_written_whole, with_checksums
from validator.signing.inspection import PDF, inspect_folder
from validator.signing.keys import SigningKey
from validator.signing.sealed_pdf import Boxes, seal_pdf


def publish(folder: Path, files: Mapping[str, bytes], signature_boxes: Boxes, key: SigningKey) -> None:
    """Seal `report.pdf`, sign the checksums of all the files, and give the folder its name once it verifies."""
    sealed = {**files, PDF: seal_pdf(files[PDF], signature_boxes, key)}
    # The time stamp is on the PDF alone. Parts of a stamp are unsigned, and there the checksums cover them.
    with folder_written_whole(folder, with_checksums(sealed, key, time_stamp=False)) as scratch:
        if problems := inspect_folder(scratch).problems:
            raise RuntimeError(f"The new report does not verify, so it was not kept. {' '.join(problems)}")
