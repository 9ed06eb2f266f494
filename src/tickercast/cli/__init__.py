"""The commands. With `config`, the only code that sees Hydra objects."""
