"""One module for each subcommand. Only these modules and `interop.cli` print."""
