# A short check of one scanner against its own earlier scans. See periodic_check.py.
name: periodic-check
extends: embedding-only
description: A periodic check of one scanner against its own baseline scans. It is not a validation.

# The limits are those of embedding-only. Once a few checks have shown how well the scanner repeats itself, tighten them:
# criteria:
#   distance_ratio: {max: 0.05, origin: Set by the laboratory, rationale: Twice the largest value in the first year.}
