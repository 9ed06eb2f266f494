# The keys that every network has under `model`.
lr: 3.0e-3  # the learning rate; auto is 0.003, but starts higher with date effects
weight_decay: 0.01  # the optimizer's weight decay
loss: null  # huber, mse, mae, cross_entropy, brier or a _target_; null: the target's default
batch_size: 4096  # targets per step, over all devices; small data gets smaller batches
span: 128  # targets per training sequence; 1 is the classic sliding window
patience: 4  # epochs without a better validation loss before stopping; auto is 4, but can stop sooner with date effects
weights: best  # keep the weights of the best validation epoch, or of the last
averaging: true  # validate and keep a moving average of the weights
averaging_period: 0.5  # its time constant in epochs, at most a quarter of the steps so far
date_effects: false  # on a broad panel, keep the network from memorising dates
correlation: 0.0  # weight of the correlation of forecasts and labels on each date, such as 1
mixture: 0  # for classes: components of a return distribution to derive them from; 0 is off
l1: 0.0  # the L1 penalty on the weight matrices
l2: 0.0  # the L2 penalty on the weight matrices
band_distance: 0.0  # weight of the expected distance between forecast and actual class
