"""Which frozen heads are charted, and what is charted of each."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from validator.acceptance.control_charts import Floats
from validator.errors import InputError
from validator.heads.description import FrozenHead
from validator.profile import Profile, Task
from validator.qc.scores import Output, task_outputs
from validator.study import Scan
from validator.study.controls import key_of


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


def head_outputs(name: str, task: Task, head: FrozenHead, scores: Mapping[Scan, Floats]) -> Iterator[Output]:
    """What is charted is what a run judges: each deployed head, or the mean of those that a run trained."""
    rows = {key_of(scan): row for scan, row in scores.items()}
    if head.description.surrogate:
        rows = {key: row.mean(axis=0, keepdims=True) for key, row in rows.items()}
    count = len(next(iter(rows.values())))
    for at in range(count):
        for output in task_outputs(name, task, {key: row[at] for key, row in rows.items()}):
            yield replace(output, title=f"{output.title}, head {at + 1}") if count > 1 else output
