# @package _global_
# Use with experiment=return_bands.
defaults:
  - grid
  - override /model: knn
  - _self_

search:
  space:
    model.neighbours: range(5, 111, 5)
