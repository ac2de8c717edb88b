"""Console logs: reading a series from one, pairing two by step, and judging the pairs."""
