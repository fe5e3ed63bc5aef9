"""A seeded simulation of faults: pgsched's own term on a virtual clock, between models of Kubernetes and PostgreSQL."""
