# @package _global_
# Each trial searches p and q itself, on training rows.
defaults:
  - grid
  - override /model: arima
  - _self_

search:
  space:
    model.criterion: choice(aic, bic)
    model.drift: choice(true, false)
    model.standardise: choice(true, false)
