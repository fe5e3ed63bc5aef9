"""Puts what the database holds into words and figures, for commands and pages alike."""
