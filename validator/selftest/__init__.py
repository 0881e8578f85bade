"""`validator selftest`: an installation qualifies itself, with no data of the laboratory's."""

from validator.selftest.stages import self_test

__all__ = ["self_test"]
