# @package _global_
model:
  p: [0, 100]
  d: adf
  q: [0, 100]
  criterion: aic
  standardise: false

data:
  tickers: NYSE

split:
  val_fraction: 0.05
  test_start: 2017-02-02  # the close before the first of the study's 199 test days
