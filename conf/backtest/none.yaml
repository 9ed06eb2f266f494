defaults:
  - default
  - _self_

strategy: none
