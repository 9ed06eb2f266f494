# @package _global_
# The main path. It sets no key.
