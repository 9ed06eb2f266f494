# The CNNpred indices side by side: markets by days by features.
defaults: [ohlcv, _self_]
name: cnnpred3d
batches:
  layout: markets
