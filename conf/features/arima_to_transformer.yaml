# The 16 network inputs of the ARIMA-to-Transformer study.
defaults: [none, _self_]
columns:
  log_differences: {of: [open, high, low, close, volume], season: 0}
  returns: {periods: [1, 10]}
  williams_r: {period: 14}
  mfi: {period: 14}
  ulcer: {period: 14}
  atr: {period: 14}
  sma_gaps: {periods: [5, 10, 20], pairs: []}
  ema_gaps: {periods: [20, 50]}
