# @package _global_
# The studies run all their epochs with Adam alone. Its weight decay w is model.l2 = w / 2.
model:
  date_effects: false
  weight_decay: 0.0
  patience: ${trainer.max_epochs}
