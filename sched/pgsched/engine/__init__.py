"""The pure engine: model, configuration and time in, plan out."""
