# @package _global_
# The study's observation noise of 0.02 is in units of price, so it does not carry over.
defaults: [/study/adam@_global_, _self_]

model:
  hidden_size: 2
  latent_size: 2
  dynamics_size: 2
  reconstructed: 60
  step_size: 0.05
  lr: 1.0e-3
  batch_size: 100

trainer:
  max_epochs: 150
