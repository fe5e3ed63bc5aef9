"""What the numa-aware plugin knows and does."""
