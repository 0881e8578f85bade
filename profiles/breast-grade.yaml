name: breast-grade
version: "3"
description: Histological grade, as 1 against 3 and as three classes, with the limits of breast-er.
extends: breast-er

tasks:
  er: null
  grade_1v3: {title: Grade 1 against 3, column: grade, classes: [1, 3], left_out: [2]}
  grade: {title: Grade, classes: [1, 2, 3], ordered: true}
