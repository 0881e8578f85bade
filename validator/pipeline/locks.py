"""The protocol of a run, as a lock fixes it."""

from pathlib import Path

from validator.pipeline.inputs import Inputs, RunSettings, read_inputs
from validator.results.audit import Protocol
from validator.runtime.files import sha256_file, sha256_json
from validator.signing import load_key, write_lock
from validator.study.pseudonyms import Pseudonyms, pseudonyms_of


def lock(settings: RunSettings) -> Path:
    """Seal the profile, case list, encoders, heads and seed, and return the lock's folder."""
    inputs = read_inputs(settings)
    key = load_key(settings.key, settings.timestamp_url)
    return write_lock(
        settings.out, protocol_of(inputs, pseudonyms_of(inputs.study, settings.private)), key, inputs.profile
    )


def protocol_of(inputs: Inputs, names: Pseudonyms) -> Protocol:
    """Scans are no part of it: a study is locked once its cases are chosen, which may be before all are scanned."""
    study, training = inputs.study, inputs.study.training
    cases = [study.patients, study.labels, sorted(study.config.exclusions), study.repeats]
    if training:
        cases += [training.patients, training.labels]
    heads = {task: [sha256_file(head.path), head.weights_sha256] for task, head in inputs.heads.items()}
    return Protocol(
        profile_name=inputs.profile.name,
        profile_sha256=inputs.profile.sha256,
        cases=len(study.slide_ids),
        cases_sha256=names.digest(sha256_json(cases)),
        scanners=study.scanners,
        reference=study.reference,
        encoders={encoder.name: encoder.fingerprint for encoder in inputs.encoders},
        heads_sha256=sha256_json(heads) if heads else None,
        seed=inputs.settings.seed,
    )
