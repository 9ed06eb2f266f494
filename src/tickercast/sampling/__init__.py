"""Price paths from generative networks, and the checks of those paths."""
