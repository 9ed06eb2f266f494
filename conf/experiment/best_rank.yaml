# @package _global_
# For a broad daily panel given by data.path. docs/results.md has its scores.
defaults:
  - override /data: ohlcv
  - override /features: broad_market
  - override /target: rank
  - override /model: ensemble
  - override /model@model.members.a: mlp
  - override /model@model.members.b: lstm
  - _self_

model:
  seeds: 2
  weighting: equal
  members:
    a: {lags: 1, hidden_size: 128, batch_size: 1024, patience: 1}
    b: {lr: 3.0e-3, weight_decay: 0.01, date_effects: false, patience: 1}
trainer:
  max_epochs: 6
