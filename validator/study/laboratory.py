"""What a study takes from laboratory.yaml. What study.yaml says itself counts first."""

from collections.abc import Collection, Mapping

from validator.laboratory import Laboratory
from validator.study.config import ScannerConfig, Site, StudyConfig


def with_usual_names(config: StudyConfig, usual: Mapping[str, str]) -> StudyConfig:
    """Return study.yaml as if it called each scanner by the laboratory's name for it."""

    def named(name: str | None) -> str | None:
        return name and usual.get(name, name)

    scanners = {
        named(name): one.model_copy(update={"repeat_of": named(one.repeat_of)}) for name, one in config.scanners.items()
    }
    events = tuple(one.model_copy(update={"scanner": named(one.scanner)}) for one in config.events)
    return config.model_copy(update={"reference": named(config.reference), "scanners": scanners, "events": events})


def inherited(config: StudyConfig, laboratory: Laboratory, names: Collection[str]) -> StudyConfig:
    """Add the site, and what is known of the scanners that this study has."""
    scanners = dict(config.scanners)
    for name in laboratory.scanners.keys() & set(names):
        known = laboratory.scanners[name].model_dump(exclude={"spellings"})
        stated = config.scanner(name).model_dump(exclude_none=True)
        scanners[name] = ScannerConfig.model_validate({key: text for key, text in known.items() if text} | stated)
    site = Site(name=laboratory.site.name, address=", ".join(laboratory.site.address) or None)
    is_this_site = config.site.name in (None, site.name)
    site = site.model_copy(update=config.site.model_dump(exclude_none=True)) if is_this_site else config.site
    return config.model_copy(update={"site": site, "scanners": scanners})
