"""Composing overrides, checking settings, and the registries that plugins extend."""
