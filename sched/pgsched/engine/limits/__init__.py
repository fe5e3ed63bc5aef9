"""Caps on what apps may use. A module here is a limit if it defines `LIMIT`."""
