# @package _global_
defaults: [/study/adam@_global_, _self_]

model:
  hidden_size: 2048
  lr: 1.0e-5
  batch_size: 4096  # all rows

trainer:
  max_epochs: 100
