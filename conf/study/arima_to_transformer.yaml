# @package _global_
# What the study published for the chosen model.
defaults:
  - optional arima_to_transformer: ${model}
