"""A module for each command, named after it, with a function `carry_out`. See `engine.requests`."""
