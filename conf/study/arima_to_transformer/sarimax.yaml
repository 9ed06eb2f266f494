# @package _global_
# On plain log returns, without the study's two further differences.
model:
  p: 1
  d: 1
  q: 1
  standardise: false
  regressors:
    - log_difference_open
    - log_difference_high
    - log_difference_low
    - log_difference_close
    - log_difference_volume
