"""Laying two scans of one slide over each other, and cutting the same spots from both. It needs no encoder."""
