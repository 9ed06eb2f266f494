"""Model inputs computed from the panel, and the transforms fitted to them."""
