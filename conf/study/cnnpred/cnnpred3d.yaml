# @package _global_
defaults: [/study/cnnpred/cnnpred2d@_global_, _self_]

data:
  batches:
    layout: markets
