name: breast-pr
version: "3"
description: Progesterone receptor status from breast H&E slides, with the limits of breast-er.
extends: breast-er

tasks:
  er: null
  pr: {title: PR, classes: [negative, positive]}
