defaults:
  - /fitting@_here_: network  # lr, batch_size and the other keys that every network has
  - _self_

name: gated
hidden_size: 32
lags: 3
