"""The queue tree: what is in it, who enters it, and each queue's share."""
