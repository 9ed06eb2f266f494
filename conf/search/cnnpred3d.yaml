# @package _global_
defaults:
  - cnnpred2d
  - override /model: cnnpred3d
