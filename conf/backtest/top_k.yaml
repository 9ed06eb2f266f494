defaults:
  - default
  - _self_

strategy: top_k
