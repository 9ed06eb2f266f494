"""Models made of other models. They are given a factory for their members."""
