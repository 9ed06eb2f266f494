# Event files in folds/*/logs/tensorboard. Needs the extra tickercast[tensorboard].
tensorboard:
  name: tensorboard
