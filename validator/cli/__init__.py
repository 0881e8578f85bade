"""Flags, progress and exit codes. Commands import the parts they need when they run, so that `--help` is quick."""

from validator.cli.app import invoke, main

__all__ = ["invoke", "main"]
