"""What would start a waiting app. Each piece of advice is tried first, by the engine, on a copy of the state."""
