# @package _global_
defaults:
  - network
  - override /model: cnnpred2d
  - _self_

search:
  space:
    model.hidden_size: choice(4, 8, 16, 32)
    model.dropout: interval(0.0, 0.3)
