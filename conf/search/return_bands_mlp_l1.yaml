# @package _global_
# The half with an L1 penalty.
defaults:
  - return_bands_mlp
  - _self_

search:
  space:
    model.l1: choice(0.5, 0.1, 0.05, 0.01, 0.005, 0.001)
    model.l2: '0'
