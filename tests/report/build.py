"""Realistic `Results` with no slides: generated embeddings and scores, put through the real statistics and rules."""

import base64
import hashlib
import io
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
from PIL import Image, ImageFilter
from scipy.special import softmax

from validator.acceptance import fail_level, judge
from validator.correction import correct
from validator.measurement import figure_data, gather_evidence
from validator.measurement.observations import Observations, TaskScores
from validator.profile import load_profile
from validator.results import Results
from validator.results.audit import InputHash, Provenance
from validator.results.diagnosis import Diagnosis
from validator.results.record import SealRecord
from validator.results.site import (
    EncoderRecord,
    Equipment,
    Exclusion,
    HeadRecord,
    ImportedFeatures,
    StudyRecord,
    TissueView,
)

CREATED = datetime(2026, 3, 9, 14, 30, tzinfo=UTC)
SCANNERS = {"AT2": 0, "AT2-twin": 0, "GT450": 1.4}
LOST = "The file ends before its last tile."


def build_results(
    profile="breast-er",
    scanners=SCANNERS,
    *,
    cases=96,
    kind="slides",
    reference=True,
    repeats=None,
    lost=None,
    calls_only=False,
    labelled=True,
    heads=2,
    noise=0.15,
    collapsed=False,
    flags=(),
    diagnosed=False,
    corrected=False,
    deployed=False,
    routine=False,
    observed=None,
    seed=0,
    **fields,
):
    """`scanners` gives each one's shift in logits, which also moves its embeddings; the first is the reference.

    `lost` is the number of cases that each scanner lacks, `observed` replaces fields of the `Observations`, and
    `fields` those of the `Results`.
    """
    loaded = load_profile(profile)
    rng = np.random.default_rng(seed)
    names = tuple(f"C-{digest(index)[:8]}" for index in range(cases))
    present = {name: np.arange(cases) >= (lost or {}).get(name, 0) for name in scanners}
    tasks = dict(loaded.profile.tasks)
    if kind == "scores":
        tasks, heads = tasks or load_profile("breast-er").profile.tasks, 1
    observations = Observations(
        cases=names,
        patients=np.arange(cases),
        present=present,
        reference=next(iter(scanners)) if reference else None,
        repeats=repeats or {},
        embeddings={} if kind == "scores" else _embeddings(scanners, present, collapsed, rng),
        tissue_mm2={name: rng.normal(80, 1, cases) for name in scanners if kind == "slides"},
        tasks={
            name: _scores(task, scanners, present, heads, noise, calls_only, labelled, rng)
            for name, task in tasks.items()
        },
        sampling=None if routine else "random",
    )
    own = {"surrogate": kind != "scores" and not deployed}
    observations = replace(
        observations,
        tasks={
            name: replace(task, **own, routine=_routine(len(task.classes), rng) if routine else None)
            for name, task in observations.tasks.items()
        },
        **observed or {},
    )
    evidence = gather_evidence(
        observations,
        "scores" if kind == "scores" else "frozen" if deployed else "training_cohort" if tasks else "none",
        fail_level=fail_level(loaded.profile, len(tasks)),
        seed=seed,
        numerical_floor=0.0 if kind == "slides" else None,
        flags=flags,
    )
    umap = {name: _projected(vectors[present[name]]) for name, vectors in observations.embeddings.items()}
    tiles = {
        name: _projected(np.repeat(own, 4, 0) + rng.normal(0, 0.5, (4 * len(own), 2)))
        for name, own in umap.items()
        if own
    }
    owners = {name: tuple(np.array(names)[present[name]][:500].tolist()) for name in umap}
    maps = {"slide_umap": umap, "tile_umap": tiles, "umap_cases": {"slide_umap": owners}}
    record = {
        "report_id": f"20260309-143000-{digest(seed)[:8]}",
        "created": CREATED,
        "exclusions": [
            Exclusion(case=names[index], scanner=name, reason=LOST)
            for name, mask in present.items()
            for index in np.flatnonzero(~mask)
        ],
        "profile": loaded.profile,
        "profile_base": loaded.base,
        "departures": loaded.departures,
        "figures": figure_data(observations, seed).model_copy(update=maps),
        **_site(kind, scanners, names, present),
        **_model(kind, tasks, heads, deployed),
        **_audit(loaded.profile, names, scanners),
    }
    if diagnosed:
        first, *others = scanners
        record["diagnoses"] = [_diagnosis((first, name), scanners[name], names, rng) for name in others]
    if corrected:
        level = fail_level(loaded.profile, len(tasks))
        record["corrections"] = correct(observations, evidence, loaded.profile, fail_level=level).corrections
    return Results(**dict(evidence), **dict(judge(evidence, loaded.profile)), **(record | fields))


def digest(value):
    return hashlib.sha256(str(value).encode()).hexdigest()


def _embeddings(scanners, present, collapsed, rng):
    cases = len(next(iter(present.values())))
    tissue = 2 + (0 if collapsed else 1) * rng.normal(size=(cases, 6)) @ rng.normal(0, 0.4, (6, 32))
    embeddings = {}
    for name, shift in scanners.items():
        moved = 0.45 * shift * rng.normal(size=32) + rng.normal(0, 0.08 + 0.3 * abs(shift), tissue.shape)
        embeddings[name] = np.where(present[name][:, None], tissue + (1e-6 if collapsed else 1) * moved, np.nan)
    return embeddings


def _scores(task, scanners, present, heads, noise, calls_only, labelled, rng):
    cases, classes = len(next(iter(present.values()))), len(task.classes)
    labels = np.arange(cases) % classes
    logits = 2.8 * np.eye(classes)[labels] + rng.normal(0, 1.3, (cases, classes))
    logits = logits + rng.normal(0, 0.2, (heads, cases, classes))
    probabilities = {}
    for name, shift in scanners.items():
        own = softmax(logits + shift * np.eye(classes)[-1] + rng.normal(0, noise, (cases, classes)), axis=-1)
        own = np.eye(classes)[own.argmax(-1)] if calls_only else own
        probabilities[name] = np.where(present[name][:, None], own, np.nan)
    labels = labels if labelled else np.full(cases, -1)
    return TaskScores(task, probabilities, labels, calls_only)


def _routine(classes, rng):
    """Three quarters of the routine patients are of the last class."""
    labels = np.minimum(np.arange(600) % (2 * classes), classes - 1)
    return softmax(2.8 * np.eye(classes)[labels] + rng.normal(0, 1.3, (600, classes)), axis=-1)


def _projected(vectors):
    """The first two features stand in for UMAP, which takes seconds to compile."""
    return tuple((round(float(x), 3), round(float(y), 3)) for x, y in np.asarray(vectors)[:500, :2])


def encoded(image, form="JPEG"):
    file = io.BytesIO()
    image.save(file, form)
    return base64.b64encode(file.getvalue()).decode()


def tissue_picture(seed, shift=0.0, size=(240, 180)):
    """Return a pink blot on glass, and its mask."""
    rng = np.random.default_rng(seed)
    blots = Image.fromarray(rng.integers(0, 255, (4, 5), np.uint8)).resize(size, Image.Resampling.BICUBIC)
    mask = np.asarray(blots.filter(ImageFilter.GaussianBlur(6))) > 120
    stain = np.array([205, 130 + 20 * shift, 180 + 25 * shift]) + rng.normal(0, 14, (size[1], size[0], 1))
    pixels = np.where(mask[..., None], stain, 243).clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels), Image.fromarray(mask)


def _diagnosis(pair, shift, names, rng):
    distance = 0.004 + 0.08 * abs(shift)
    shares = {"colour": 0.71, "sharpness": 0.18, "compression": -0.02}
    tiles = [encoded(tissue_picture(7, own, (96, 96))[0]) for own in (0, shift)]
    return Diagnosis(
        scanners=pair,
        summary="Undoing the difference in colour takes away 71% of the tile distance.",
        alignment={
            "cases": len(names),
            "aligned": len(names) - 1,
            "tiles": 480,
            "unaligned": [{"case": names[5], "reason": "Too little tissue matches."}],
            "residual_um": 0.21,
            "residual_p95_um": 0.48,
            "residual_distance": 0.0031,
        },
        tile_distance=distance,
        appearance={
            "delta_e": 7.4,
            "lab_shift": (4.1, -2.0, -6.3),
            "colour_direction": "lighter and bluer",
            "mean_rgb": ((205, 130, 180), (205, 158, 215)),
            "contrast_ratio": 0.93,
            "blur_um": 0.3,
            "jpeg_quality": (90, None),
            "scale": 1.001,
            "missed_tissue": (0, 0.004),
        },
        causes=[
            {"cause": cause, "share": share, "tiles": 96, "finding": "It differs.", "remedy": f"Check the {cause}."}
            for cause, share in shares.items()
        ],
        maps=[
            {
                "case": names[-1],
                "jpeg": encoded(tissue_picture(1)[0]),
                "width_mm": 14.2,
                "tile_width": 0.008,
                "points": [{"x": x, "y": y, "distance": 2 * distance * x} for x, y in rng.random((40, 2))],
            }
        ],
        discordant_tiles=[{"case": names[-1], "distance": 3 * distance, "jpegs": tiles}],
    )


def _site(kind, scanners, names, present):
    slides = kind == "slides"
    views = [
        TissueView(case=names[index], scanner=name, jpeg=encoded(picture), mask_png=encoded(mask, "PNG"), width_mm=14.2)
        for index in (-1, -2)
        for name, shift in scanners.items()
        if slides and present[name][index]
        for picture, mask in [tissue_picture(-index, shift)]
    ]
    read = {"format": ("Aperio SVS",), "compression": ("JPEG",), "scanned": ("2026-03-02", "2026-03-04")}
    of_slides = {
        "from_files": read,
        "mpp": (0.263, 0.263),
        "with_icc_profile": 0,
        "tiles": 81_240,
        "blurred_share": 0.01,
    }
    return {
        "study": StudyRecord(
            input=kind,
            generated=True,
            site="Department of Pathology",
            reason="New scanner",
            product="Closed product 2.1" if kind == "scores" else None,
            patients=len(names),
            scans_received=len(names) * len(scanners),
        ),
        "equipment": {
            name: Equipment(
                declared={"make": "Generated", "serial": f"SN-{index}"},
                received=len(names),
                **(of_slides if slides else {}),
            )
            for index, name in enumerate(scanners)
        },
        "tissue_views": views,
    }


def _model(kind, tasks, heads, deployed):
    if kind == "scores":
        return {}
    trained = [
        HeadRecord(
            task=name,
            heads=heads,
            surrogate=not deployed,
            weights_sha256=[digest((name, index)) for index in range(heads)],
            training_slides=240,
            training_patients=228,
            training_classes=dict.fromkeys(task.classes, 240 // len(task.classes)),
            best_epochs=range(50, 50 + heads),
            overlap_checked=True,
        )
        for name, task in tasks.items()
    ]
    if kind == "features":
        return {"heads": trained, "imported_features": ImportedFeatures(tools=["TRIDENT"], width=32, encoder_name=None)}
    encoder = EncoderRecord(
        name="generated-encoder",
        architecture="resnet18",
        width=32,
        weights_sha256=digest("weights"),
        published_weights=None,
        preprocessing="Bicubic resize to 224 pixels; ImageNet normalisation",
        pooling="Mean",
        precision="float32",
        licence="Apache-2.0",
        fingerprint=digest("encoder"),
    )
    return {"heads": trained, "encoder": encoder}


def _audit(profile, names, scanners):
    inputs = [InputHash(role="labels", sha256=digest("labels"))]
    inputs += [
        InputHash(role="slide", scanner=s, case=case, sha256=digest((s, case))) for s in scanners for case in names
    ]
    return {
        "seal": SealRecord(subject="CN=Self-issued seal", fingerprint=digest("seal"), self_issued=True),
        "provenance": Provenance(
            version="0.1.0",
            image=None,
            python="3.11",
            platform="Linux x86_64",
            hardware="2 cores",
            device="cpu",
            seed=0,
            libraries={"numpy": np.__version__},
            profile_sha256=profile.sha256,
            inputs=inputs,
        ),
    }
