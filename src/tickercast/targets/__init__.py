"""What is forecast: labels, losses and baselines."""
