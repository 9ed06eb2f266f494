# @package _global_
defaults: [tpe, _self_]

search:
  sampler: random
