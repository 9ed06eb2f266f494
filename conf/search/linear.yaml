# @package _global_
# Each trial chooses its own penalty.
defaults:
  - grid
  - override /model: linear
  - _self_

search:
  space:
    model.lags: choice(1, 2, 5, 10, 22)
