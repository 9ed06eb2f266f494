# @package _global_
model:
  alpha: 0
  max_rows: null
