# A constant learning rate, except that model.lr=auto starts high and decays under date effects.
#   another class:  +scheduler._target_=torch.optim.lr_scheduler.StepLR +scheduler.step_size=5
#   stepped after each batch, not each epoch:  +scheduler.interval=step
name: auto
