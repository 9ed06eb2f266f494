# @package _global_
# Amazon's next close. Models: transformer, lstm, arima, sarimax.
defaults:
  - override /data: yahoo
  - override /features: arima_to_transformer
  - override /model: transformer

data:
  tickers: AMZN
  start: 2011-01-12
  end: 2021-07-09
  window: 30

split:
  val_fraction: 0.1
  test_start: 2019-06-05  # the close before the first of the study's 528 test days
