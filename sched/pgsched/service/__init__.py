"""Wires ingest, the cycle and effects together, under one leader."""
