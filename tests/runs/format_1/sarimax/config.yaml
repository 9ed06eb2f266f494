plugins: null
seed: 0
report: false
data:
  window: 8
  batches:
    layout: windows
    companies: 64
    noisy_copies: 0.0
    noise: 0.1
  name: synthetic
  path: null
  start: null
  end: null
  tickers: null
  min_price: null
  as_traded: false
  most_liquid: null
  membership: null
  extra_columns: []
  tables: []
  columns:
    ticker: null
    date: null
    time: null
    open: null
    high: null
    low: null
    close: null
    adjusted: null
    volume: null
  wide: false
  dayfirst: null
  date_format: null
  timezone: null
  decimal: null
  encoding: null
  max_gb: 4
  n_tickers: 1
  n_bars: 150
  signal: 0.3
  market: 0.0
  clustering: 0.0
  tails: null
  seed: 0
features:
  columns:
    moves:
      periods:
      - 1
      - 5
      - 22
    ranges:
      periods:
      - 1
      - 5
      - 66
    activity:
      period: 22
  transforms:
    max_missing: null
    clip_iqr: null
    signed_log: false
    impute: mean
    bins: null
    splines: null
    scale: standard
    pca: null
target:
  name: return
  horizon: 1
  auxiliary: []
split:
  name: chronological
  val_start: null
  test_start: null
  val_fraction: 0.15
  test_fraction: 0.2
model:
  name: sarimax
  p:
  - 0
  - 1
  d: 1
  q:
  - 0
  - 1
  season: 5
  seasonal_p: 1
  seasonal_q: 0
  regressors:
  - activity
  lags: 1
  search: stepwise
  criterion: bic
  drift: true
  seasonal_difference: 0
  standardise: true
  forecasts: rolling
  min_bars: 250
trainer:
  max_epochs: 2
  max_steps: -1
  max_time: null
  accelerator: cpu
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: 32-true
  gradient_clip_val: 1.0
  limit_train_batches: null
  limit_val_batches: null
  fast_dev_run: false
  enable_progress_bar: null
scoring:
  min_liquidity: 1000000
backtest:
  strategy: none
  trade_at: next_open
  cost_bps: 10
  min_liquidity: 1000000
  top_k: 20
  fraction: 0.2
  fast: 50
  slow: 200
  void_suspect_gains: true
logger:
  name: csv
