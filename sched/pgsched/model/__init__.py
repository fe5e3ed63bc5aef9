"""What the scheduler knows: records, and the in-memory model that is built from them."""
