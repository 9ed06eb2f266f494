# @package _global_
# The study's six runs. Use with experiment=company_gru.
defaults:
  - grid
  - override /model: gru
  - _self_

search:
  space:
    +study/company_gru/run: choice(run1, run2, run3, run4, run5, run6)
