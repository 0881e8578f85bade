"""Bags to scores. `predict`, `frozen` and `description` load without torch, which a study of scores never needs."""
