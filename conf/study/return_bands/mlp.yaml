# @package _global_
defaults: [/study/adam@_global_, _self_]

model:
  hidden_size: 70
  num_layers: 2
  lags: 1
  activation: leaky_relu
  dropout: 0.08
  lr: 1.0e-4
  batch_size: 756

trainer:
  max_epochs: 1855
