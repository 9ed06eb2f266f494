# @package _global_
# What the study published for the chosen model.
defaults:
  - optional two_branch: ${model}
