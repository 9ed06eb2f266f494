# @package _global_
# The half of the study's 120 draws with an L2 penalty. Use with experiment=return_bands.
defaults:
  - random
  - override /model: mlp
  - _self_

search:
  trials: 60
  space:
    model.num_layers: choice(1, 2)
    model.hidden_size: range(2, 76)
    model.activation: choice(relu, leaky_relu, tanh, sigmoid, softmax)
    model.batch_size: choice(128, 256, 512, 768, 1024)
    model.l2: choice(0.5, 0.1, 0.05, 0.01, 0.005, 0.001)
    trainer.max_epochs: choice(10, 50, 100, 200, 300, 400, 500)
