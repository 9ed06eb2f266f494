# @package _global_
defaults:
  - gru
  - override /model: lstm
