"""Models that are not neural networks, one per file."""
