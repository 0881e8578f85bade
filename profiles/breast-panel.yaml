name: breast-panel
version: "3"
description: ER, PR, HER2 and both grade tasks from one extraction, with the limits of breast-er.
extends: breast-er

tasks:
  pr: {title: PR, classes: [negative, positive]}
  her2: {title: HER2, classes: [negative, positive]}
  grade_1v3: {title: Grade 1 against 3, column: grade, classes: [1, 3], left_out: [2]}
  grade: {title: Grade, classes: [1, 2, 3], ordered: true}
