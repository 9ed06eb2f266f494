# @package _global_
# What every network has. The presets of single networks add to it.
defaults:
  - tpe
  - _self_

search:
  space:
    model.lr: tag(log, interval(3e-4, 1e-2))
    model.weight_decay: tag(log, interval(1e-3, 1.0))
