"""The steps of a cycle. A module here is an action if it defines `run(session)`, or `RULES` to evict by."""
