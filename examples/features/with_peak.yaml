defaults: [default, _self_]
columns:
  below_peak: {period: 20}
