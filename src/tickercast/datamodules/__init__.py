"""Splits, batching and the LightningDataModules."""
