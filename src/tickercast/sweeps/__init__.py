"""Many trials: choosing them, running them side by side, and surviving their failures."""
