# @package _global_
data:
  batches:
    companies: 500
model:
  lr: 0.001
  l2: 0.0025
trainer:
  max_epochs: 30
