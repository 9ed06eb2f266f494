# @package _global_
defaults: [/study/adam@_global_, _self_]

model:
  indicators: 2
  indicator_size: 20
  dense_size: 64
  hidden_size: 60
  dropout: 0.2
  lr: 5.0e-4
  batch_size: 32

trainer:
  max_epochs: 50
