# @package _global_
defaults: [/study/adam@_global_, _self_]

model:
  hidden_size: 150
  states: 60
  generator_sizes: [2000, 500, 100]
  discriminator_sizes: [32, 64, 128, 220]
  crps_weight: 0.0
  lr: 2.0e-3
  batch_size: 128

trainer:
  max_epochs: 50

data:
  tickers: SP500

features:
  transforms:
    clip_iqr: 1.5
    pca: 6  # the study has the close and five components of the rest
