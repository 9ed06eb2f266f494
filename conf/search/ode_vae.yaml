# @package _global_
defaults:
  - network
  - override /model: ode_vae
  - _self_

search:
  space:
    model.hidden_size: choice(16, 32, 64)
    model.latent_size: choice(2, 4, 8, 16)
    model.observation_noise: tag(log, interval(0.3, 3.0))
