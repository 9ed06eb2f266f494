# @package _global_
defaults:
  - gru
  - override /model: two_branch_lstm
  - _self_

search:
  space:
    model.scales: choice([1], [1, 5], [1, 5, 22])
