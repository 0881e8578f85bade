"""A lock as a plan that a director can read and sign."""

from collections.abc import Mapping, Sequence

from validator.profile import METRICS, Profile, Task
from validator.report.format import limit_text, title
from validator.report.sheet import Sheet, render_sheet
from validator.results.lock import Lock
from validator.study import StudyConfig
from validator.study.pseudonyms import Pseudonyms


def plan_sheet(
    lock: Lock,
    profile: Profile,
    config: StudyConfig,
    tasks: Mapping[str, Task],
    names: Pseudonyms,
    obstacles: Sequence[str],
    paper: str,
) -> Sheet:
    protocol = lock.protocol
    has_own_scores = any(model.parts.get("kind") != "encoder" for model in protocol.models)
    scale = profile.scores.range if has_own_scores else (0, 1)
    criteria = profile.as_judged(protocol.beside_scores == "stand_in").stated_criteria
    if protocol.routine_sha256:
        sampling = "drawn from the routine patients"
    else:
        sampling = f"declared {protocol.sampling}" if protocol.sampling else "picked in a way that is not stated"
    content = {
        "profile": profile,
        "generated": config.generated,
        "site": config.site.name and names.withhold(config.site.name),
        "intended_use": config.intended_use and names.scrub(config.intended_use),
        "scan_days": config.scan_days,
        "judged": [name for name in protocol.scanners if name != protocol.reference and name not in protocol.repeats],
        "calls": {name: f"the call is {task.output.rule(*scale)}" for name, task in tasks.items()},
        "spares": sum(one.selected == "spare" for one in protocol.enrolled),
        "scanned": sum(not protocol.candidates.isdisjoint(one.scanned) for one in protocol.enrolled),
        "sampling": sampling,
        "limits": [
            (f"{title(name)} ({task})" if task else title(name), limit_text(name, one), one.level)
            for task, name, one in sorted(criteria, key=lambda item: item[2].level != "required")
            if METRICS[name].family == "prediction" or not has_own_scores or protocol.beside_scores
        ],
        "obstacles": obstacles,
    }
    return render_sheet("plan.html", lock, content, {"lock.json": lock.to_json()}, paper)
