# Adam adds model.weight_decay to the gradient, as an L2 penalty.
name: adam
