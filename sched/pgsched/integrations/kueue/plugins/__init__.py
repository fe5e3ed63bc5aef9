"""A module here is a plugin if it defines `PLUGIN`."""
