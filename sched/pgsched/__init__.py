"""A Kubernetes batch scheduler whose memory is PostgreSQL."""
