"""The generated study: a reference scanner, its twin, and one with shifted colour and sharpness."""

from validator.demo.study import write_study

__all__ = ["write_study"]
