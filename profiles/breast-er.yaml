name: breast-er
version: "3"
description: Oestrogen receptor status from breast H&E slides. Predictions and embeddings are both judged.
extends: scores-only

tasks:
  er: {title: ER, classes: [negative, positive]}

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
    level: advisory
    origin: Project default
    rationale: An early warning that the scanner moves a slide far, compared with the distance between cases.
