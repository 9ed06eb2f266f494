# @package _global_
# SPY's next open. Models: two_branch_lstm, and lstm for the study's basic model.
defaults:
  - override /data: yahoo
  - override /features: two_branch
  - override /target: open
  - override /model: two_branch_lstm

seed: 4

data:
  tickers: SPY
  end: 2020-04-09

split:
  val_fraction: 0.08  # the last tenth of the earlier dates
  test_start: 2014-11-14  # the close before the first of the study's 1,358 test days
