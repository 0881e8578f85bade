"""Which tasks scores.csv holds, and what their classes are."""

import re
from collections import defaultdict

from validator.errors import InputError
from validator.profile import Profile, Task, load_profile
from validator.study.classes import UNLABELLED, Classes
from validator.study.limits import MAX_TASKS, refuse_over
from validator.study.problems import Problems, listed
from validator.study.tables import NO_VALUE, Row, Table, column_key
from validator.yamlfile import checked

UNNAMED = "score"
_MOST_CELLS = 0.8
_CLASS_COLUMN = re.compile(r"score[ _-]+(.+)", re.IGNORECASE)
_OWN_CLASSES = "Define the task and its classes in a profile that extends scores-only."


def rows_by_task(
    table: Table, profile: Profile, labels: Table | None, problems: Problems
) -> dict[str, tuple[Task, list[Row]]]:
    """Return the profile's tasks or, where it has none, those of the table."""
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in table.rows:
        groups[column_key(table.text(row, "task"))].append(row)
        refuse_over(MAX_TASKS, len(groups), "tasks", table.path)
    if "" in groups and len(groups) > 1:
        raise InputError(table.place(groups[""][0]), "The task is empty.", "Name the task in every row, or in none.")
    if profile.tasks:
        return _of_profile(table, groups, profile, problems)
    built_in = load_profile("breast-panel").profile.tasks
    tasks: dict[str, tuple[Task, list[Row]]] = {}
    for key, rows in sorted(groups.items()):
        written = table.text(rows[0], "task")
        name = _named(key, built_in)
        task = built_in[name] if name else _inferred(table, rows)
        if not written:
            column = _only_fitting_column(labels, task, built_in, problems)
            name = _named(column_key(column), built_in) if column else UNNAMED
            if name in built_in and built_in[name].classes == task.classes:
                task = built_in[name]
            elif column:
                written, task = column, task.model_copy(update={"title": column[:80], "column": column})
        elif not name:
            task = task.model_copy(update={"title": written[:80], "column": written})
        name = name or re.sub(r"[^a-z0-9]+", "_", written.lower()).strip("_")[:36] or "task"
        if labels and written and not labels.has(task.column or name):
            cause = f'It has no column "{task.column or name}", so the task "{written}" has no labels.'
            problems.warn(labels.path, cause, "Name the column after the task.")
        tasks[f"{name}_{len(tasks) + 1}" if name in tasks else name] = (task, rows)
    return tasks


def class_columns(table: Table, task: Task) -> list[str]:
    """Return the score column of each class, which may spell the class as a label may: score_1, score_pos, score_G2."""
    classes = Classes(task)
    matches = filter(None, map(_CLASS_COLUMN.fullmatch, table.header))
    spelled = {classes.read(match[1]): match[0] for match in matches if classes.fit(match[1])}
    plain = [f"score_{name}" for name in task.classes]
    # All or none: score_1 is the positive class beside score_0, and a grade beside score_2.
    if any(map(table.has, plain)) or not spelled.keys() >= set(range(len(plain))):
        return plain
    return [spelled[at] for at in range(len(plain))]


def _named(key: str, tasks: dict[str, Task]) -> str | None:
    by_name = {column_key(name): name for name in tasks}
    return ({column_key(task.title): name for name, task in tasks.items() if task.title} | by_name).get(key)


def _of_profile(
    table: Table, groups: dict[str, list[Row]], profile: Profile, problems: Problems
) -> dict[str, tuple[Task, list[Row]]]:
    if "" in groups and len(profile.tasks) > 1:
        cause = f'It does not say which task its scores are for, and the profile "{profile.name}" has several.'
        raise InputError(table.path, cause, f"Add a column task, with the values {listed(profile.tasks)}.")
    tasks: dict[str, tuple[Task, list[Row]]] = {name: (task, []) for name, task in profile.tasks.items()}
    for key, rows in groups.items():
        if name := _named(key, profile.tasks) if key else next(iter(tasks)):
            tasks[name][1].extend(rows)
        else:
            cause = f'The rows of the task "{table.text(rows[0], "task")}" are not used: the profile has no such task.'
            problems.warn(table.path, cause, f"The profile's tasks are {listed(profile.tasks)}.")
    if absent := [name for name, (_, rows) in tasks.items() if not rows]:
        cause = f'It has no row for {listed(absent)}, which the profile "{profile.name}" judges.'
        raise InputError(table.path, cause, "Add the rows, or use the profile scores-only, which judges what is there.")
    return tasks


def _inferred(table: Table, rows: list[Row]) -> Task:
    """Take the classes from the score_<class> columns that are filled, or else from the calls."""

    def filled(column: str) -> bool:
        return any(table.text(row, column).casefold() not in NO_VALUE for row in rows)

    binary = Classes(Task())
    matches = [] if filled("score") else [_CLASS_COLUMN.fullmatch(name) for name in table.header]
    names = [match[1] for match in matches if match and filled(match[0])]
    if not names and not filled("score"):
        calls = {table.text(row, "call").casefold() for row in rows} - UNLABELLED
        grade = load_profile("breast-grade").profile.tasks["grade"]
        if not all(map(binary.fit, calls)) and all(map(Classes(grade).fit, calls)):
            return Task(classes=grade.classes)
        names = sorted(calls)
        if any(map(binary.fit, calls - {"0", "1"})):
            return Task()  # Among positives and negatives any other word is a slip, and is refused with its row.
    if all(map(binary.fit, names)):
        return Task()
    if not 2 <= len(names) <= 10:
        raise InputError(table.path, f"A task needs 2 to 10 classes, and it has {listed(names)}.", _OWN_CLASSES)
    return checked(Task, {"classes": names}, table.path)


def _only_fitting_column(labels: Table | None, task: Task, built_in: dict[str, Task], problems: Problems) -> str | None:
    """Scores that name no task belong to the labels' one column of such classes, if there is just one."""
    if not labels:
        return None
    classes = Classes(task)
    fitting = []
    for name in labels.header:
        if column_key(name) not in ("", "slideid", "patientid") and len(labels.columns[column_key(name)]) == 1:
            cells = [cell for row in labels.rows if (cell := labels.text(row, name))]
            read = [classes.read(cell) for cell in cells if classes.fit(cell)]
            known = _named(column_key(name), built_in)
            # A column with a few slips still fits, so that they are refused by their rows and not passed over.
            mostly = len(read) >= _MOST_CELLS * len(cells) and len(set(read) - {None}) > 1
            if mostly or (known and built_in[known].classes == task.classes):
                fitting.append(name)
    if len(fitting) > 1:
        cause = f"Its labels are not used: scores.csv does not say which of {listed(fitting)} it predicts."
        problems.warn(labels.path, cause, "Add a column task to scores.csv.")
    return fitting[0] if len(fitting) == 1 else None
