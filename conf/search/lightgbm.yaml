# @package _global_
defaults:
  - tpe
  - override /model: lightgbm
  - _self_

search:
  space:
    model.lr: tag(log, interval(0.01, 0.2))
    model.leaves: tag(log, int(interval(4, 127)))
    model.min_leaf: tag(log, int(interval(50, 5000)))
    model.l2: tag(log, interval(0.1, 1000.0))
    model.column_share: interval(0.3, 1.0)
