# Up to model.lr and down again, over trainer.max_epochs or trainer.max_steps.
name: one_cycle
pct_start: 0.3  # fraction of the steps in which the learning rate rises
