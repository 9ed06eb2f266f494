# @package _global_
defaults:
  - network
  - override /model: neural_ode
  - _self_

search:
  space:
    model.hidden_size: choice(8, 16, 32)
    model.lags: choice(8, 16, 32)
    model.step_size: choice(0.25, 0.5, 1.0)
