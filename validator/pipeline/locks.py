"""The protocol of a run, as a lock fixes it."""

from pathlib import Path

from validator.pipeline.inputs import Plan, make_plan
from validator.pipeline.pseudonyms import Pseudonyms, pseudonyms_of
from validator.pipeline.settings import RunSettings
from validator.results.audit import Protocol
from validator.runtime.files import sha256_file, sha256_json
from validator.signing import load_key, write_lock


def lock(settings: RunSettings) -> Path:
    """Seal the profile, case list, encoders, heads and seed, and return the lock's folder."""
    plan = make_plan(settings)
    key = load_key(settings.key, settings.timestamp_url)
    return write_lock(settings.out, protocol_of(plan, pseudonyms_of(plan.study, settings.private)), key, plan.profile)


def protocol_of(plan: Plan, names: Pseudonyms) -> Protocol:
    """Scans are no part of it: a study is locked once its cases are chosen, which may be before all are scanned."""
    study, training = plan.study, plan.study.training
    cases = [study.patients, study.labels, sorted(study.config.exclusions), study.repeats]
    if training:
        cases += [training.patients, training.labels]
    heads = {task: [sha256_file(head.path), head.weights_sha256] for task, head in plan.heads.items()}
    return Protocol(
        profile_name=plan.profile.name,
        profile_sha256=plan.profile.sha256,
        cases=len(study.slide_ids),
        cases_sha256=names.digest(sha256_json(cases)),
        scanners=study.scanners,
        reference=study.reference,
        encoders={encoder.name: encoder.fingerprint for encoder in plan.encoders},
        heads_sha256=sha256_json(heads) if heads else None,
        seed=plan.settings.seed,
    )
