# @package _global_
data:
  batches:
    companies: 500
model:
  lr: 0.01
  l2: 0
trainer:
  max_epochs: 35
