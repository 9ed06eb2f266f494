# @package _global_
defaults:
  - grid
  - override /model: knn
  - _self_

search:
  space:
    model.neighbours: choice(25, 50, 100, 200, 400, 800)
    model.lags: choice(1, 3)
