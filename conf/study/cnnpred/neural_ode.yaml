# @package _global_
# The study's one-market variant; model.all_markets=true is the other.
defaults: [/study/adam@_global_, _self_]

model:
  hidden_size: 64
  lags: 60
  image: true
  step_size: 0.05
  adjoint: true
  lr: 1.0e-3
  l2: 5.0e-5
  batch_size: 128

trainer:
  max_epochs: 15
