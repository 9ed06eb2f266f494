"""The LightningModules, with their heads and losses."""
