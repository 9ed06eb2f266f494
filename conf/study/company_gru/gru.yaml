# @package _global_
# The third of the study's six runs, which it chose.
defaults: [/study/adam@_global_, _self_]

model:
  hidden_size: 128
  lr: 0.01

trainer:
  max_epochs: 35
