# @package _global_
defaults: [/study/adam@_global_, _self_]

model:
  hidden_size: 16
  num_layers: 11
  heads: 12
  feed_forward_size: 2048
  banded: false
  lr: 0.01
  batch_size: 4096  # all rows

trainer:
  max_epochs: 100
