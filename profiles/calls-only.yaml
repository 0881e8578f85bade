name: calls-only
version: "2"
description: A closed product that gives calls and no scores. Only the agreement of the calls is examined.
extends: scores-only

criteria:
  score_bias: null
  threshold_bias: null
  large_change_rate: null
  logit_bias: null
  lowess_mean_deviation: null
  lowess_max_deviation: null
  auc_difference: null
