# The 26 indicators of the return-bands study.
defaults: [none, _self_]
columns:
  returns: {periods: [1]}
  sma_gaps: {periods: [5, 8, 13], pairs: [5, 8, 13]}
  rsi: {period: 14}
  bollinger: {period: 20, deviations: 2.0}
  macd: {fast: 12, slow: 26, signal: 9, outputs: [histogram, histogram_change]}
  stochastic: {period: 5, smoothing: 3}
  adx: {period: 14, outputs: [adx, di_balance]}
  obv_slopes: {periods: [5, 8, 13]}
  price_slopes: {periods: [5, 8, 13, 20, 35, 50]}
