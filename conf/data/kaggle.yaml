# US stocks and ETFs as one sequence per company. Downloaded unless data.path is given.
defaults: [ohlcv, _self_]
name: kaggle
start: 2016-01-01
batches:
  layout: companies
