# @package _global_
# The study's first round. Use with experiment=return_bands.
defaults:
  - random
  - override /model: random_forest
  - _self_

search:
  trials: 55
  space:
    model.trees: range(1, 101)
    model.max_features: range(1, 9)
    model.min_leaf: range(1, 101)
    model.criterion: choice(gini, entropy)
