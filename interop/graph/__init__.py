"""A forward pass as a graph of float64 nodes, whatever the framework, and its evaluator."""
