"""What the volumes plugin knows and does."""
