# @package _global_
model:
  trees: 650
  max_features: 9
  min_leaf: 100
  max_rows: null
