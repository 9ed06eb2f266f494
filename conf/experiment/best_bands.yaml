# @package _global_
# For a broad daily panel given by data.path. docs/results.md has its scores.
defaults:
  - override /data: ohlcv
  - override /features: broad
  - override /target: bands
  - override /model: ensemble
  - override /model@model.members.a: mlp
  - override /model@model.members.b: null
  - _self_

model:
  seeds: 4
  weighting: equal
  members:
    a: {lags: 1, hidden_size: 128, dropout: 0.1, batch_size: 1024, patience: 1}
trainer:
  max_epochs: 6
