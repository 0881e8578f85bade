"""Results to compare, from generated studies put through the real statistics."""

from datetime import timedelta
from functools import cache

from tests.report.build import CREATED, build_results


@cache
def _built(scanners, profile, options):
    return build_results(profile, dict(scanners), cases=40, heads=1, **dict(options))


def run_of(month, scanners=None, *, profile="breast-er", encoder=None, **options):
    """One run, `month` months after the first, with scans of its own on all but the reference."""
    results = _built(tuple((scanners or {"AT2": 0, "GT450": 0}).items()), profile, tuple(options.items()))
    scans = [
        item if item.scanner == results.reference else changed(item, sha256=f"{month}{item.sha256}")
        for item in results.provenance.inputs
    ]
    return changed(
        results,
        report_id=f"run-{month}-{encoder}" if encoder else f"run-{month}",
        created=CREATED + timedelta(days=30 * month),
        provenance=changed(results.provenance, inputs=tuple(scans)),
        encoder=changed(results.encoder, name=encoder, fingerprint=encoder) if encoder else results.encoder,
    )


def changed(model, **fields):
    return model.model_copy(update=fields)
