# @package _global_
# What the study published for the chosen model.
defaults:
  - optional company_gru: ${model}
