# @package _global_
defaults:
  - network
  - override /model: transformer
  - _self_

search:
  space:
    model.hidden_size: choice(16, 32, 64)
    model.num_layers: choice(1, 2, 3)
    model.heads: choice(1, 2, 4)
    model.dropout: interval(0.0, 0.3)
