"""The history of an output folder: its sealed records and approvals, in the order in which they were entered."""
