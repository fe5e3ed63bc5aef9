"""pgsched's own settings: pgsched.yaml, and the label that names a queue."""
