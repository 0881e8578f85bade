# A task of the laboratory's own: labels.csv has a column "MSI status" with MSS or MSI-H.
name: colon-msi
description: Microsatellite instability from colorectal H&E slides, with the limits of breast-er.
extends: breast-er

tasks:
  er: null
  msi: {title: MSI, column: MSI status, classes: [MSS, MSI-H], threshold: 0.3}

criteria:
  positive_agreement:
    min: 0.85
    origin: laboratory
    rationale: The model screens cases for molecular testing, so a lost positive call costs most.
