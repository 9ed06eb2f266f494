# @package _global_
defaults:
  - network
  - override /model: pca_dnn
  - _self_

search:
  space:
    model.hidden_size: choice(20, 40, 80)
    model.dropout: interval(0.0, 0.5)
    features.transforms.pca: choice(0.8, 0.95, all)
