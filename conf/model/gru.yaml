defaults:
  - /fitting@_here_: network
  - _self_

name: gru
hidden_size: 64
num_layers: 1
dropout: 0.0
