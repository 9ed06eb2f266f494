# @package _global_
defaults: [/study/adam@_global_, _self_]

model:
  hidden_size: 40
  later_sizes: [10, 5]
  dropout: 0.5
  lr: 1.0e-4
  batch_size: 1
  patience: 3  # the study validates every third epoch, and stops at a fall

trainer:
  max_epochs: 100

data:
  tickers: SP500

split:
  val_fraction: 0.15
  test_fraction: 0.15
  test_start: 2016-09-12  # the last 15% of the days
