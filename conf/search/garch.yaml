# @package _global_
defaults:
  - grid
  - override /model: garch
  - _self_

search:
  space:
    model.mean_lags: choice(0, 1, 5)
    model.asymmetric: choice(true, false)
    model.distribution: choice(normal, t, skewt)
