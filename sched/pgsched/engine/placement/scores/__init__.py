"""What the plugins that score nodes go by."""
