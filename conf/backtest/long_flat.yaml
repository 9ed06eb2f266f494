defaults:
  - default
  - _self_

strategy: long_flat
