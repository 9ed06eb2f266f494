# @package _global_
# For the default members, lightgbm and linear.
defaults:
  - tpe
  - override /model: ensemble
  - _self_

search:
  space:
    model.members.a.lr: tag(log, interval(0.01, 0.2))
    model.members.a.leaves: tag(log, int(interval(4, 127)))
    model.members.b.lags: choice(1, 2, 5, 10)
