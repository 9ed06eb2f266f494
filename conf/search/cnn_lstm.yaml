# @package _global_
defaults:
  - network
  - override /model: cnn_lstm
  - _self_

search:
  space:
    model.hidden_size: choice(8, 16, 32, 64)
    model.filters: choice(16, 32, 64)
    model.kernel_size: choice(1, 3, 5)
    model.dropout: interval(0.0, 0.3)
