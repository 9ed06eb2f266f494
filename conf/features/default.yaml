# Recent moves in units of volatility, volatility itself, and trading activity.
defaults: [none, _self_]
columns:
  moves: {periods: [1, 5, 22]}
  ranges: {periods: [1, 5, 66]}
  activity: {period: 22}
