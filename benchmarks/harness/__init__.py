"""What the benchmarks share: options, the rule for what counts, marks, costs and reports."""
