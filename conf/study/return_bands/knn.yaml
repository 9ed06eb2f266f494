# @package _global_
model:
  neighbours: 100
