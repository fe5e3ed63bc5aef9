"""The built-in plugins. A module here is a plugin if it defines `PLUGIN`."""
