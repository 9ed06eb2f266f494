# @package _global_
data:
  batches:
    companies: 300
model:
  lr: 0.01
  l2: 0.005
trainer:
  max_epochs: 40
