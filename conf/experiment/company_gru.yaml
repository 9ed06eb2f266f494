# @package _global_
# One GRU over each company's closes, tested on other companies and later dates.
defaults:
  - override /data: kaggle
  - override /features: closes
  - override /split: companies
  - override /model: gru

data:
  batches:
    companies: 500
    noisy_copies: 0.294  # 1,500 beside 5,105
