# Seven columns for the sequence branch, then two for the indicator branch.
defaults: [none, _self_]
columns:
  log_differences: {of: [open, high, low, close, volume], season: 0}
  bar_shape: {}
  sma_gaps: {periods: [60], pairs: []}
  macd: {fast: 12, slow: 26, signal: 9, outputs: [line]}
