# What the chosen model forecast in the CNNpred study
defaults:
  - direction
  - optional /study/cnnpred/target@_here_: ${model}
