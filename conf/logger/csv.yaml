# Learning curves always go to folds/*/curves.csv in the run directory. Nothing is uploaded.
#   several loggers:  logger=[wandb,tensorboard]
#   any class:        +logger._target_=lightning.pytorch.loggers.MLFlowLogger
{}
