# @package _global_
# On plain log returns: the study's difference at lag 12 only adds noise.
model:
  method: two_stage
  search: in_turn
  p: [1, 24]
  q: [1, 24]
  criterion: aic
  standardise: false
