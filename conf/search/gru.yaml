# @package _global_
defaults:
  - network
  - override /model: gru
  - _self_

search:
  space:
    model.hidden_size: choice(16, 32, 64, 128)
    model.dropout: interval(0.0, 0.3)
