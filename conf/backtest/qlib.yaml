# The strategy and costs of Qlib's CSI 300 benchmark
defaults:
  - default
  - _self_

strategy: qlib
min_liquidity: 0
top_k: 50
trade_at: next_close
price_limit: 0.095
cost_bps: 5
sell_cost_bps: 15
tick_size: 0
