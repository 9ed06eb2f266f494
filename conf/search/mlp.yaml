# @package _global_
defaults:
  - gru
  - override /model: mlp
  - _self_

search:
  space:
    model.num_layers: choice(1, 2, 3)
    model.lags: choice(1, 5, 10)
