# @package _global_
# Five US indices with 82 features. Models: cnnpred2d, cnnpred3d, neural_ode, pca_dnn and gan
# forecast the direction; cnn_lstm, ode_vae and arima the close.
defaults:
  - override /data: cnnpred2d
  - override /features: none
  - override /target: _cnnpred
  - override /model: cnnpred2d

decision_threshold: auto  # at 0.5, the classifiers call nearly every day a rise

split:
  val_fraction: 0.2  # the last quarter of the earlier dates, as in the CNNpred paper
  test_start: 2016-04-21  # the close before the first of the study's 397 test days
