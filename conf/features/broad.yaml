# For a broad daily panel: years of history, the rhythm of earnings, and statistical peers.
defaults: [default, _self_]
columns:
  moves: {periods: [1, 2, 5, 22, 66, 250]}
  ranges: {periods: [1, 2, 5, 10, 66, 250]}
  sessions: {periods: [1, 5, 22, 250]}
  levels: {periods: [3, 10, 22, 66]}
  extremes: {periods: [5, 22, 250]}
  rhythm: {quarters: [1, 2, 4]}
  earnings: {}
  peers: {factors: 20, period: 250, periods: [1, 5, 22]}
  ranks:
    of:
      returns: {periods: [1, 5]}
      ranges: {periods: [1]}
    extras: false
