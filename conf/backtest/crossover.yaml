defaults:
  - default
  - _self_

strategy: crossover
