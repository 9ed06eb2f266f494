# @package _global_
defaults:
  - network
  - override /model: gan
  - _self_

search:
  space:
    model.hidden_size: choice(16, 32, 64)
    model.noise_size: choice(4, 8, 16)
    model.crps_weight: tag(log, interval(1.0, 100.0))
