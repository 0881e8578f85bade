from dataclasses import replace

import pytest

from tests.extraction.material import scan_of
from validator.runtime.machine import Machine

pytest.importorskip("distributed")

from tests.extraction.material import TILING, Watcher, digests, reused
from tests.runtime.loopback import scheduler, worker_processes
from validator.errors import InputError, ScanError
from validator.extraction import dask, extract


def test_a_killed_worker_costs_a_retry_and_the_features_are_those_of_one_machine(study, tmp_path):
    with scheduler() as local, worker_processes(local, 2) as workers:

        def kill_one(done):
            busy = {state.pid for state in local.scheduler.workers.values() if state.processing}
            if all(worker.poll() is None for worker in workers):
                for worker in [worker for worker in workers if worker.pid in busy][:1]:
                    worker.kill()
                    worker.wait()

        options = {"device": "cpu", "workers": 1, "scheduler": local.scheduler_address}
        watcher = Watcher(kill_one)
        result = extract(study.surveys, [study.encoder], TILING, Machine(tmp_path, **options), watcher)
    assert sum("was lost" in note for note in watcher.notes) == 1
    assert digests(result) == digests(study.result)
    assert (result.floors, result.encoders) == (study.result.floors, study.result.encoders)
    assert watcher.stages == {"Extracting": [96, 96]}
    assert not list(tmp_path.rglob("*.partial"))
    here = extract(study.surveys, [study.encoder], TILING, Machine(tmp_path, device="cpu"))
    assert all(reused(here))


def test_a_worker_with_other_weights_or_without_the_files_stops_the_run(study, tmp_path):
    elsewhere = replace(study.encoder, weights_path=study.other.weights_path)
    unmounted = scan_of(tmp_path / "unmounted.svs", "A")
    with scheduler(n_workers=1) as local:
        for scan, encoder, cause in (
            (study.scans[0], elsewhere, "not the one"),
            (unmounted, study.encoder, "cannot see"),
        ):
            with pytest.raises(InputError, match=f"on worker .*{cause}") as caught:
                extract(
                    {scan: study.surveys[study.scans[0]]},
                    [encoder],
                    TILING,
                    Machine(tmp_path, scheduler=local.scheduler_address),
                )
            assert not isinstance(caught.value, ScanError)


def test_workers_that_compute_differently_are_refused_and_engines_are_released(study, tmp_path, monkeypatch):
    kinds = iter(["cpu", "cuda"])
    real = dask.extract_slide

    def on_another_kind_each_time(scan, survey, engine, *others):
        engine.kind = next(kinds)
        return real(scan, survey, engine, *others)

    monkeypatch.setattr(dask, "extract_slide", on_another_kind_each_time)
    with scheduler(n_workers=1) as local, pytest.raises(InputError, match="would compute different features"):
        extract(
            {scan: study.surveys[scan] for scan in study.scans[:2]},
            [study.encoder],
            TILING,
            Machine(tmp_path, scheduler=local.scheduler_address),
        )
    assert not dask._engines
