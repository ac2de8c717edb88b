"""What the benchmarks share: options, the rule for what counts, marks, timing and reports."""
