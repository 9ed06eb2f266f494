# Every technical indicator.
defaults: [none, _self_]
columns:
  returns: {periods: [1, 10]}
  log_differences: {of: [open, high, low, close, volume], season: 0}
  bar_shape: {}
  sma_gaps: {periods: [5, 8, 10, 13, 20, 60], pairs: [5, 8, 13]}
  ema_gaps: {periods: [20, 50]}
  macd: {fast: 12, slow: 26, signal: 9, outputs: [line, histogram, histogram_change]}
  adx: {period: 14, outputs: [adx, di_balance, plus_di, minus_di]}
  price_slopes: {periods: [5, 8, 13, 20, 35, 50]}
  rsi: {period: 14}
  stochastic: {period: 5, smoothing: 3}
  williams_r: {period: 14}
  bollinger: {period: 20, deviations: 2.0}
  atr: {period: 14}
  ulcer: {period: 14}
  mfi: {period: 14}
  obv_slopes: {periods: [5, 8, 13]}
  obv_divergence: {periods: [5, 8, 13], flat: 0.05}
