# @package _global_
data:
  batches:
    companies: 300
model:
  lr: 0.1
  l2: 0
trainer:
  max_epochs: 40
