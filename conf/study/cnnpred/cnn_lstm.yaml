# @package _global_
defaults: [/study/adam@_global_, _self_]

model:
  hidden_size: 16
  filters: 32
  kernel_size: 1
  states: 60
  lr: 1.0e-3
  l2: 5.0e-5
  batch_size: 128

trainer:
  max_epochs: 100
