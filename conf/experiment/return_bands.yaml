# @package _global_
# Which of four bands a large US stock's next return falls in, from 26 indicators.
# Models: mlp, random_forest, knn, linear. To download, name the stocks in data.tickers.
defaults:
  - override /data: alphavantage
  - override /features: return_bands
  - override /target: _return_bands
  - override /model: mlp

features:
  transforms:
    max_missing: 0.5
    impute: regression

split:
  val_fraction: 0.2
  test_fraction: 0.2
