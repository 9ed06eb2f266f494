# @package _global_
defaults: [/study/adam@_global_, _self_]

model:
  hidden_size: 8
  shortcut: false
  lr: 1.0e-3
  l2: 5.0e-5
  batch_size: 128

trainer:
  max_epochs: 100
