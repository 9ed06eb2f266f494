# @package _global_
# The study's last round. Use with experiment=return_bands.
defaults:
  - random
  - override /model: random_forest
  - _self_

search:
  trials: 26
  space:
    model.trees: range(500, 1001, 50)
    model.max_features: range(6, 18)
