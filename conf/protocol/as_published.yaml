# @package _global_
# The study's own protocol, leaks included, for the experiment= of one of the five studies.
protocol: as_published
