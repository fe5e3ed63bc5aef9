"""What actions, plugins and integrations build on: the session, the hooks, and the Statement."""
