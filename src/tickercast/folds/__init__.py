"""A config applied to a panel, and what one fold learns from it."""
