"""`plan` and `select`: how many cases a study needs, and which."""

import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from validator.cli import options
from validator.cli.output import console_progress, print_json, print_table
from validator.errors import InputError
from validator.wording import listed, with_unit

if TYPE_CHECKING:
    from validator.planning import Plan, Size


class _Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail("It must be a number.", param, ctx)
        return number


_MOST_LOGITS, _LARGEST = 10, 10**9
_SHARE = _Number(0, 1, min_open=True, max_open=True)


@click.command(context_settings={"show_default": True})
@options.profile
@click.option("--data", type=options.PATH, help="A folder with routine.csv, in place of --head and --prevalence.")
@click.option(
    "--pilot", type=options.PATH, help="A pilot's report folder, in place of the guesses of how scanners differ."
)
@click.option(
    "--noise",
    type=_Number(0, _LARGEST, min_open=True),
    help="Sd of the difference between scanners, in logits or a quantity's unit. [default: 0.3 logits]",
)
@click.option("--shift", type=_Number(-_LARGEST, _LARGEST), default=0.0, help="Their mean difference, likewise.")
@click.option(
    "--changed-calls", type=_SHARE, default=0.03, help="Share of slides that change, in a task with calls alone."
)
@click.option("--prevalence", type=_SHARE, help="Share of the positive (last) class. [default: equal classes]")
@click.option(
    "--head",
    type=click.Choice(["hesitant", "typical", "confident"]),
    default="hesitant",
    help="How far the scores lie from the threshold.",
)
@click.option(
    "--embedding-noise", type=_Number(0.001, 10), default=0.2, help="How far a case moves, over the cases' own spread."
)
@click.option("--chance", type=_SHARE, default=0.9, help="The chance of a pass that is wanted.")
@click.option("--studies", type=click.IntRange(10, 10_000), default=100, help="Simulated studies for each size.")
@options.seed
@options.as_json
def plan(
    profile: str,
    data: Path | None,
    pilot: Path | None,
    noise: float | None,
    shift: float,
    changed_calls: float,
    prevalence: float | None,
    head: str,
    embedding_noise: float,
    chance: float,
    studies: int,
    seed: int,
    as_json: bool,
) -> None:
    """Say how many cases a study needs.

    It simulates studies of a scanner as you expect it to be, and judges each by the profile's whole rule.
    """
    from validator.planning import HEADS, Design, Effect, plan_study
    from validator.planning.selection import routine_in
    from validator.planning.sizes import usual_noise, with_pilot, with_routine
    from validator.profile import judging_profile
    from validator.results import load_results

    loaded = judging_profile(profile)
    tasks = loaded.profile.tasks
    quantities = [name for name, task in tasks.items() if task.kind == "quantity"]
    # The flags are in logits, unless the only task is a quantity.
    quantity = loaded.profile.quantity if len(tasks) == 1 else None
    noise = noise or (usual_noise(loaded.profile, quantities[0]) if quantity else Effect().noise)
    noises = {name: noise if quantity else usual_noise(loaded.profile, name) for name in quantities}
    for flag, value in {"--noise": noise, "--shift": shift}.items():
        if not quantity and abs(value) > _MOST_LOGITS:
            raise click.BadParameter(f"It is in logits, and can be {_MOST_LOGITS} at most.", param_hint=flag)
    effect = Effect(noise=noise, shift=shift, changed_calls=changed_calls, embedding_noise=embedding_noise)
    if not quantity:
        effect = replace(effect, of_task={name: Effect(noise=own) for name, own in noises.items()})
    design = Design(scanners={"candidate": effect}, head=HEADS[head], prevalence=prevalence)
    if data:
        design = with_routine(design, routine_in(data, loaded, console_progress()))
    if pilot:
        piloted = load_results(pilot)
        kinds = {task.kind for task in tasks.values()} or {"classes"}
        if others := {task.kind for task in piloted.tasks.values()} - kinds:
            what = "a quantity" if "quantity" in others else "calls"
            cause = f'It is of {what}, and the profile "{loaded.profile.name}" is not.'
            raise InputError(pilot, cause, "Give a pilot of the same tasks, or the profile that it was run with.")
        design = with_pilot(design, piloted, pilot)
    found = plan_study(loaded.profile, design, chance=chance, studies=studies, seed=seed, progress=console_progress())
    if as_json:
        assumed = {"noise": noise, "shift": shift, "prevalence": prevalence, "head": head}
        assumed |= {"embedding_noise": embedding_noise, "chance": chance, "studies": studies, "seed": seed}
        assumed |= {"routine": data is not None, "pilot": pilot is not None, "changed_calls": changed_calls}
        print_json({"profile": loaded.profile.name, "assumed": assumed, **asdict(found)})
        return
    if found.sizes:
        rows = [[str(s.patients), f"{s.chance:.0%}", s.held_back_by or "-", _classes(s)] for s in found.sizes]
        print_table(["Cases", "Chance of a pass", "Most often unmet", "Per class"], rows)
        click.echo()
    click.echo("\n".join(_advice(found, chance, studies, drawn=data is not None)))
    for name, own in () if pilot else noises.items():
        said, flags = with_unit(own, tasks[name].difference_unit), "--noise or --pilot" if quantity else "--pilot"
        click.echo(
            f"They assume that two scans differ with an sd of {said} in {name}. Give {flags} if you know better."
        )
    if design.calls_only:
        click.echo(f"They assume that {changed_calls:.0%} of slides change their call in {listed(design.calls_only)}.")
    if any(task.combines_slides for task in tasks.values()):
        unit = "A case is a patient with all their slides."
        click.echo(unit if data else "They assume one slide for each patient. Give --data to plan on whole patients.")


@click.command()
@options.profile
@options.data
@click.option(
    "--cases",
    type=click.IntRange(2, 20_000),
    help="[default: the profile's last look, or 100; 150 for HER2, and for a quantity as many more as it needs]",
)
@click.option("--top-up", is_flag=True, help="Keep all of OUT/selection.csv, and add cases until there are --cases.")
@options.seed
@options.out
@options.as_json
def select(profile: str, data: Path, cases: int | None, top_up: bool, seed: int, out: Path, as_json: bool) -> None:
    """Draw the slides to pull and rescan from routine.csv, and write them to OUT/selection.csv.

    A different selection.csv that is there already is never replaced, and --top-up only adds to it.
    With "verifies" in study.yaml, the slides are those of a short verification.
    """
    from validator.pipeline.inputs import is_verification
    from validator.planning.selection import routine_in, select_cases
    from validator.profile import judging_profile
    from validator.study.selection import read_selection, save_selection

    if is_verification(data):
        _select_rescans(data, out, as_json)
        return
    loaded = judging_profile(profile)
    routine, path = routine_in(data, loaded, console_progress(), out), out / "selection.csv"
    selection = select_cases(routine, loaded.profile, cases, seed, read_selection(path) if top_up else None)
    if top_up:
        selection.write(path)
    else:
        save_selection(path, selection.write)
    cases = selection.cases
    spares = len({row["patient_id"] for row in selection.rows}) - cases
    slides = sum(row["role"] == "case" for row in selection.rows)
    for warning in selection.warnings:
        click.echo(f"warning: {warning}", err=True)
    if as_json:
        print_json({"file": str(path), "cases": cases, "spares": spares, "seed": seed, "warnings": selection.warnings})
    else:
        click.echo(f"{path} lists {cases} cases to scan on every scanner, and {spares} spares for broken glass.")
        if slides > cases:
            click.echo(f"A case is a patient with all their slides, which makes {slides:,} slides.")
        click.echo('Scan them on the candidates over five days, as its column "day" says.')
        click.echo('Keep it in the data folder, and run "validator lock" before the candidates scan anything.')


def _select_rescans(data: Path, out: Path, as_json: bool) -> None:
    from validator.pipeline.baseline import select_rescans
    from validator.study import read_config

    path, cases = select_rescans(out, read_config(data))
    if as_json:
        print_json({"file": str(path), "cases": cases, "spares": 0, "warnings": []})
    else:
        click.echo(f"{path} lists {cases} slides to rescan on the changed scanner alone, over three days.")


def _classes(size: "Size") -> str:
    """Name the tasks only where their counts differ."""
    tasks: dict[str, list[str]] = {}
    for task, counts in size.per_class.items():
        if len(counts) > 1:
            tasks.setdefault(", ".join(f'{count} "{name}"' for name, count in counts.items()), []).append(task)
    return "; ".join(text if len(tasks) == 1 else f"{', '.join(names)}: {text}" for text, names in tasks.items()) or "-"


def _advice(found: "Plan", chance: float, studies: int, drawn: bool) -> list[str]:
    from validator.planning.sizes import LARGEST

    if not found.sizes:
        return [f"No cohort of up to {LARGEST:,} cases has the counts that the profile needs. Pick cases by class."]
    last = found.sizes[-1]
    if not found.recommended:
        lines = [f"No cohort of up to {last.patients} cases gives this scanner a {chance:.0%} chance of a pass."]
    elif drawn:
        lines = [f'Pull {last.patients} cases. "validator select --cases {last.patients}" draws them from routine.csv.']
    elif last.per_class:
        lines = [
            f"Pull {last.patients} cases, one for each patient ({_classes(last)}), and a few more for failed scans.",
            'Take them at random within each call of the reference, and write "sampling: random" in study.yaml.',
        ]
    else:
        lines = [f"Pull {last.patients} cases, one for each patient, and a few more for failed scans."]
    if found.not_simulated:
        lines.append(f"Not simulated, and taken to pass: {', '.join(found.not_simulated)}.")
    return [*lines, f"The chances come from {studies} generated studies a size; --help lists what they assume."]
