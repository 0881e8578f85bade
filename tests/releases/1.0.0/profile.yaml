name: kept
extends: breast-er
heads: {splits: 2, max_epochs: 20, learning_rate: 0.01, hidden_width: 4, attention_width: 2}
criteria:
  mantel: {min: 0.85, origin: laboratory, rationale: A stricter limit.}
