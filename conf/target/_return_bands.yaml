# What the chosen model forecast in the return-bands study
defaults:
  - bands
  - _self_
  - optional /study/return_bands/target@_here_: ${model}

balance: true
