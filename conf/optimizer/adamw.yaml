# The learning rate is model.lr, and the weight decay is model.weight_decay.
#   another argument:  +optimizer.betas=[0.9,0.99]
#   another class:     +optimizer._target_=torch.optim.RMSprop
name: adamw
