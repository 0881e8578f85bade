"""The types of `results.json`, one module per subject."""

from validator.results.validation import Results, load_results

__all__ = ["Results", "load_results"]
