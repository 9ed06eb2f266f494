"""The Trainer, its callbacks and devices, and fitting a network."""
