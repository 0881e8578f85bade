"""Finding a slide's scans in the archive, by its container identifier or accession number."""

import re
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from validator.archive.client import Answer, Archive, Refused, text, values
from validator.errors import InputError
from validator.slides.formats.dicom import WHOLE_SLIDE, moment_of
from validator.slides.metadata import barcode_among
from validator.study.model import Moment

_DEVICE = ("Manufacturer", "ManufacturerModelName", "DeviceSerialNumber", "SoftwareVersions")
_IDS = ("ContainerIdentifier", "AccessionNumber", "PatientID")
_OF_SERIES = (*_IDS, "StudyInstanceUID", "NumberOfSeriesRelatedInstances")
_OF_INSTANCES = ("ImageType", "AcquisitionDateTime", *_DEVICE, *_IDS)
_NEEDED = ("ImageType", "AcquisitionDateTime", "DeviceSerialNumber", "ContainerIdentifier")


class Device(NamedTuple):
    make: str
    model: str
    serial: str
    software: str

    def __str__(self) -> str:
        return f"{self.model or self.make or 'unnamed'}, serial {self.serial or 'not stated'}"


@dataclass(frozen=True)
class Stored:
    """One scan in the archive."""

    study: str
    series: str
    levels: tuple[str, ...]  # the instances of its pyramid, without any label, overview or thumbnail
    fully_listed: bool
    container: str | None
    accession: str | None
    patient: str | None
    device: Device
    moment: Moment | None

    @property
    def files(self) -> set[str]:
        return {f"{level}.dcm" for level in self.levels}


class Finder:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    def scans(self, slide_id: str) -> list[Stored]:
        """A folder's name holds no slash, so H26-0007 also finds the archive's H26/0007."""
        found = self._scans(slide_id, slide_id)
        with_wildcards = re.sub(r"[^A-Za-z0-9_.]", "?", slide_id)  # also for an archive that decodes no escapes
        if not found and with_wildcards != slide_id:
            with suppress(Refused):
                return self._scans(slide_id, with_wildcards)
        return found

    def _scans(self, slide_id: str, query: str) -> list[Stored]:
        """An archive may match loosely, or ignore what it is asked, so every answer is held against the id."""

        def fits(found: str | None) -> bool:
            return as_file_name(found or "").casefold() == as_file_name(slide_id).casefold()

        if self._listing is None:
            answers = self._archive.series(_OF_SERIES, ContainerIdentifier=query)
        else:
            answers = [answer for answer in self._listing if fits(text(answer, "ContainerIdentifier"))]
        by_accession = self._archive.series(_OF_SERIES, AccessionNumber=query)
        by_accession = [answer for answer in by_accession if fits(text(answer, "AccessionNumber"))]
        of_accession = {text(answer, "SeriesInstanceUID") for answer in by_accession}
        distinct = {text(answer, "SeriesInstanceUID"): answer for answer in answers + by_accession}
        found = [scan for answer in distinct.values() if (scan := self._scan(answer))]
        if any(fits(scan.container) for scan in found):
            return [scan for scan in found if fits(scan.container)]
        return [scan for scan in found if scan.series in of_accession]

    @cached_property
    def _listing(self) -> list[Answer] | None:
        """Every slide's series, if the archive cannot search by container. The standard does not require it to."""
        with suppress(Refused):
            if not self._archive.has_series(ContainerIdentifier=uuid.uuid4().hex):
                return None
        return self._archive.series(_OF_SERIES, Modality="SM")

    def _scan(self, answer: Answer) -> Stored | None:
        study, series = self._uid(answer, "StudyInstanceUID"), self._uid(answer, "SeriesInstanceUID")
        listed = self._archive.instances(study, series, _OF_INSTANCES)
        images = {self._uid(one, "SOPInstanceUID"): one for one in listed if text(one, "SOPClassUID") == WHOLE_SLIDE}
        for uid, image in images.items():
            # A search need not return these attributes, whereas the metadata must.
            if not all(text(image, keyword) for keyword in _NEEDED):
                header = self._archive.header(study, series, uid)
                images[uid] = {tag: header[tag] for tag in header if header[tag].get("vr") != "SQ"}
        levels = {uid: image for uid, image in sorted(images.items()) if "VOLUME" in values(image, "ImageType")}
        if not levels:
            return None
        # Lower levels may have been added later, by another program.
        first = min(levels.values(), key=lambda image: "RESAMPLED" in values(image, "ImageType"))
        count = text(answer, "NumberOfSeriesRelatedInstances")
        return Stored(
            study,
            series,
            tuple(levels),
            fully_listed=not count.isdigit() or int(count) <= len(listed),
            container=barcode_among([text(first, "ContainerIdentifier")]),
            accession=barcode_among([text(answer, "AccessionNumber")]),
            patient=barcode_among([text(answer, "PatientID")]),
            device=Device(*(text(first, keyword) for keyword in _DEVICE)),
            moment=moment_of(text(first, "AcquisitionDateTime")),
        )

    def _uid(self, answer: Answer, keyword: str) -> str:
        """It becomes part of an address and of a file's name."""
        uid = text(answer, keyword)
        if not re.fullmatch(r"[0-9][0-9.]{0,127}", uid):
            cause = f"Its answer has no valid {keyword}."
            raise InputError(self._archive.url, cause, "Show this to the archive's administrator.")
        return uid


def as_file_name(slide_id: str) -> str:
    return slide_id.replace("/", "-")
