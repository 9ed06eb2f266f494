# Everything, with trailing z-scores of the OBV slopes and of any extra columns.
defaults: [cross_section, indicators, _self_]
columns:
  zscores:
    of:
      obv_slopes: {periods: [5, 8, 13]}
    extras: true
    period: 66
