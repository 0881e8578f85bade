"""Small data folders. Loading a study opens no slide, so most files here are empty."""

from functools import cache

from validator.profile import load_profile
from validator.study import load_study, read_study


@cache
def profile(name="breast-er"):
    return load_profile(name).profile


def own_profile(folder, text, extends="scores-only"):
    path = folder / "own-profile.yaml"
    path.write_text(f"name: own\nextends: {extends}\n{text}", encoding="utf-8")
    return load_profile(path).profile


def write(root, files):
    """`files` maps paths to text or bytes, or lists paths of empty files."""
    for name, content in files.items() if isinstance(files, dict) else ((name, b"") for name in files):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def slides(root, ids=("007", "012", "NA"), scanners=("A", "B"), files=None):
    write(root, [f"slides/{scanner}/{slide_id}.svs" for scanner in scanners for slide_id in ids])
    return write(root, files or {})


def load(root, chosen="breast-er", **options):
    return load_study(root, profile(chosen) if isinstance(chosen, str) else chosen, **options)


def problems(root, severity="error", chosen="breast-er", **options):
    """Return each problem of that severity as one line."""
    _, found = read_study(root, profile(chosen) if isinstance(chosen, str) else chosen, **options)
    return [f"{one.file}: {one.reason} {one.fix}" for one in found if one.severity == severity]


def write_dicom(path, series, size=0, container=""):
    from pydicom import Dataset, FileMetaDataset, uid

    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    data.SOPClassUID, data.SOPInstanceUID = uid.VLWholeSlideMicroscopyImageStorage, "1.2.3"
    data.SeriesInstanceUID, data.ContainerIdentifier = f"1.2.{series}", container
    data.add_new("PixelData", "OB", bytes(size))
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)


def lost(study):
    return tuple((one.case, one.scanner, one.reason, one.declared) for one in study.exclusions)
