name: calls-only
version: "3"
description: A closed product that gives calls and no scores. Only the agreement of the calls is examined.
extends: scores-only

criteria:
  net_change: null
  net_loss: null
  score_bias: null
  threshold_bias: null
  large_change_rate: null
  logit_bias: null
  lowess_mean_deviation: null
  lowess_max_deviation: null
  auc_difference: null
