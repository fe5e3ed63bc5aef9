"""Filters, scores, and the search for a gang's nodes and topology domains."""
