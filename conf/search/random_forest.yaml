# @package _global_
defaults:
  - tpe
  - override /model: random_forest
  - _self_

search:
  space:
    model.max_features: interval(0.1, 1.0)
    model.min_leaf: tag(log, int(interval(20, 1000)))
    model.lags: choice(1, 3)
