# @package _global_
# The study gives no training settings for its basic model, so they are those of the other.
defaults: [/study/adam@_global_, _self_]

model:
  hidden_size: 60
  dropout: 0.2
  lr: 5.0e-4
  batch_size: 32

trainer:
  max_epochs: 50
