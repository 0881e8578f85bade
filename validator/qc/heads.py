"""Which frozen heads are charted, and what is charted of each."""

from collections.abc import Iterable, Mapping

from validator.acceptance.control_charts import Floats
from validator.errors import InputError
from validator.heads.description import FrozenHead
from validator.profile import Profile, Task
from validator.qc.scores import Scored
from validator.study.controls import ControlScan


def with_tasks(named: Iterable[FrozenHead], profile: Profile) -> tuple[dict[str, Task], dict[str, FrozenHead]]:
    """Every head is charted, whether or not the profile has its task."""
    known = {name.casefold(): name for name in profile.tasks}
    tasks, heads = {}, {}
    for head in named:
        name = known.get(head.description.task.casefold(), head.description.task)
        if name in heads:
            raise InputError(head.path, f'Another head is also for the task "{name}".', 'List one under "head".')
        if name not in profile.tasks and not head.description.classes:
            cause = "It gives a quantity, whose unit is not known."
            raise InputError(head.path, cause, "Give --profile with its task.")
        tasks[name] = profile.tasks.get(name) or Task(classes=head.description.classes)
        heads[name] = head
    return tasks, heads


def head_scores(name: str, task: Task, head: FrozenHead, rows: Mapping[ControlScan, Floats]) -> Scored:
    """What is charted is what a run judges: each deployed head, or the mean of those that a run trained."""
    if head.description.surrogate:
        rows = {key: row.mean(axis=0, keepdims=True) for key, row in rows.items()}
    return Scored(name, task, dict(rows), weights=head.weights_sha256)
