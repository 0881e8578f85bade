name: embedding-only
description: The geometry of the embeddings alone. It needs no labels, and predictions are not examined.

cohort:
  min_cases: 30
  min_per_class: 0
  max_excluded: 0.05
  origin: Project default
  rationale: The match rate is measured in a gallery of 30 cases. Lost cases can hide a fault.

criteria:
  match_rate_30:
    min: 0.80
    level: required
    origin: Project default
    rationale: A slide should lie nearer to its own scan on the other scanner than to another case.
  mantel:
    min: 0.80
    level: required
    origin: Project default
    rationale: Cases that look alike to the model on one scanner should look alike on the other.
  tissue_ratio:
    min: 0.90
    level: advisory
    origin: Project default
    rationale: Tissue that a scanner misses never reaches the model.
  distance_ratio:
    max: 0.25
    level: required
    origin: Project default
    rationale: Match rate and Mantel correlation barely see a constant offset, which would move every score.
