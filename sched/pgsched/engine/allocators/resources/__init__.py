"""CPU, memory and extended resources."""
