"""The pathologist's review of the cases. It names real slides, so all but a few pictures stays private."""
