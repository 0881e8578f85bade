name: our-ki67
version: '1'
description: ''
tasks:
  ki67:
    title: Ki-67
    classes:
    - below 5%
    - 5% to below 30%
    - 30% or more
    left_out: []
    threshold: 0.5
    kind: quantity
    unit: '%'
    cutoffs:
    - 5.0
    - 30.0
    relative: false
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
  min_per_class: 5
  max_excluded: 0.05
  origin: 60 cases by analogy with CAP's whole-slide imaging guideline; the rest is
    a project default
  rationale: A bias at a cut-off is known only if cases lie on both sides of it. Lost
    cases can hide a fault.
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
    rationale: A patient's band should not depend on the scanner.
  weighted_kappa:
    min: 0.8
    level: advisory
    origin: Project default
    rationale: Agreement of the bands beyond chance. It depends on how the cases spread,
      so it decides nothing.
  cutoff_bias:
    min: -2.0
    max: 2.0
    level: required
    origin: Laboratory
    rationale: A bias of two points at a cut-off moves few patients to another treatment.
  limits_of_agreement:
    min: -6.0
    max: 6.0
    level: required
    origin: Laboratory
    rationale: A change of scanner should move a reading less than a second count
      of the same slide does.
looks: []
