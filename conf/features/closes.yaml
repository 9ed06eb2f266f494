# The last move and the volatility that it is measured in, from closes alone.
defaults: [none, _self_]
columns:
  closes: {}
