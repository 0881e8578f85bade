name: quantity
version: "3"
description: A number in its own unit, such as Ki-67 in percent. Extend it with your task and your limits in that unit.

cohort:
  min_cases: 60
  min_per_class: 30
  max_excluded: 0.05
  origin: 60 cases by analogy with CAP's whole-slide imaging guideline; the rest is a project default
  rationale: A fault of one band shows only if that band has enough cases. Lost cases can hide a fault.

criteria:
  agreement:
    min: 0.85
    observed_min: 0.90
    level: required
    origin: The observed rate by analogy with CAP's immunohistochemistry guideline; the bound is a project default
    rationale: A patient's band should not depend on the scanner.
  band_loss:
    max: 0.35
    level: required
    origin: Project default
    rationale: Overall agreement can hide that a small band loses many of its patients.
  weighted_kappa:
    min: 0.80
    level: advisory
    origin: Project default
    rationale: Agreement of the bands beyond chance. It depends on how the cases spread, so it decides nothing.
