name: scores-only
version: '3'
description: Scores from a closed product, given in scores.csv. Embeddings are not
  examined.
tasks: {}
tiling:
  size_px: 256
  mpp: 0.435
  min_tissue: 0.25
  colour: raw
  min_sharpness: 15.0
heads:
  splits: 10
  tiles_per_step: 1024
  folds: 5
  validation_share: 0.2
  max_epochs: 200
  min_epochs: 50
  patience: 20
  learning_rate: 0.0001
  weight_decay: 1.0e-05
  dropout: 0.25
  hidden_width: 512
  attention_width: 256
scores:
  range:
  - 0.0
  - 1.0
registration:
  enabled: true
  max_tiles: 512
cohort:
  min_cases: 60
  min_per_class: 20
  max_excluded: 0.05
  rare_drop: 0.7
  origin: 60 cases by analogy with CAP's whole-slide imaging guideline; the rest is
    a project default
  rationale: Fewer cases, or a class that is nearly absent, cannot show that calls
    agree. Lost cases can hide a fault.
qc:
  baseline_visits: 10
  interval_days: 30
  allowance: {}
criteria:
  agreement:
    min: 0.85
    observed_min: 0.9
    level: required
    origin: The observed rate by analogy with CAP's immunohistochemistry guideline;
      the bound is a project default
    rationale: A call should not depend on the scanner.
  positive_agreement:
    min: 0.75
    level: required
    origin: Project default
    rationale: Overall agreement can hide changed calls among the positives.
  negative_agreement:
    min: 0.75
    level: required
    origin: Project default
    rationale: Overall agreement can hide changed calls among the negatives.
  net_change:
    min: -0.06
    max: 0.06
    level: required
    origin: Project default
    rationale: Calls that change mostly one way alter how many patients are treated,
      however the scores are scaled.
  net_loss:
    max: 0.15
    level: required
    origin: Project default
    rationale: A net change that is small among all patients can take much from a
      rare call.
  score_bias:
    min: -0.05
    max: 0.05
    level: required
    origin: Project default
    rationale: A shift of all scores moves every case near the threshold and leaves
      AUC unchanged.
  threshold_bias:
    min: -0.5
    max: 0.5
    level: required
    origin: Project default
    rationale: A shift at the threshold changes the calls of borderline cases, however
      confident the others are.
  large_change_rate:
    max: 0.15
    observed_max: 0.05
    level: required
    origin: Project default
    rationale: Scores that scatter widely are unreliable even where their mean and
      their call stay put.
  logit_bias:
    min: -0.5
    max: 0.5
    level: advisory
    origin: Project default
    rationale: Shows a shift that scores near 0 and 1 hide. Far from the threshold
      it changes no call, so it decides nothing.
  lowess_mean_deviation:
    max: 0.05
    level: required
    origin: Project default
    rationale: Shifts in opposite directions cancel in the bias and show in the curve.
  lowess_max_deviation:
    max: 0.1
    level: advisory
    origin: Project default
    rationale: Shows a shift confined to one part of the score range. Noise inflates
      it in small studies.
  fleiss_kappa:
    min: 0.8
    level: advisory
    origin: Project default
    rationale: Agreement beyond chance among all scanners. It depends on prevalence,
      so it decides nothing.
  auc_difference:
    min: -0.05
    level: advisory
    origin: Project default
    rationale: A loss of ranking power. AUC can stay put while calls change, so it
      decides nothing.
looks: []
