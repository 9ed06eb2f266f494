# @package _global_
# No experiment: the defaults of conf/train.yaml apply.
