# The broad set, the schedule and the state of the market. These have one value a date, so a network
# soon learns them by heart unless it trains with model.date_effects.
defaults: [broad, _self_]
columns:
  calendar: {cycles: [week]}
  schedule: {}
  market: {periods: [1, 2, 5, 22]}
  market_levels: {periods: [1, 5, 22]}
