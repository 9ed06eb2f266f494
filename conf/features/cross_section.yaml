# The default set, the calendar, the state of the market, and each ticker's place in it.
defaults: [default, _self_]
columns:
  calendar: {cycles: [week, month, year]}
  market: {periods: [1, 5, 22]}
  ranks:
    of:
      returns: {periods: [1, 5, 22, 66]}
      ranges: {periods: [1, 5]}
      activity: {period: 22}
    extras: false
