"""What the benchmarks share: asking for a verdict, marking it, and reporting the marks."""
