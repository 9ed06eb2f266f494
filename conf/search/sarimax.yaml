# @package _global_
defaults:
  - grid
  - override /model: sarimax
  - _self_

search:
  space:
    model.p: choice(0, 1, 2)
    model.q: choice(0, 1)
    model.seasonal_p: choice(0, 1)
    model.drift: choice(true, false)
