defaults:
  - /fitting@_here_: network
  - _self_

name: lstm
hidden_size: 64  # units of each recurrent layer
num_layers: 1  # recurrent layers
dense_size: 0  # units of a dense layer before the recurrence, which adds one after it too; 0: neither
dropout: 0.0  # the dropout probability
lr: auto
patience: auto
weight_decay: 0.1  # weight decay; with less, predict needs years more history
date_effects: true
