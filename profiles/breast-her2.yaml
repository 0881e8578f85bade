name: breast-her2
version: "3"
description: HER2 status from breast H&E slides, with the limits of breast-er.
extends: breast-er

tasks:
  er: null
  her2: {title: HER2, classes: [negative, positive]}
