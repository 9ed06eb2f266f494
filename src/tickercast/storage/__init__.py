"""Atomic writes and the disk cache."""
