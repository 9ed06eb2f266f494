defaults:
  - default
  - _self_

strategy: cost_aware
