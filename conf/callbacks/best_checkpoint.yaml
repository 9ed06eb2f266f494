# Keeps the epoch with the lowest val_loss as folds/*/checkpoints/best.ckpt.
best_checkpoint:
  name: best_checkpoint
