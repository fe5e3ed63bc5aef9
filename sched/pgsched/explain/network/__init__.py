"""Where a gang is in the network, or how near it comes to fitting."""
