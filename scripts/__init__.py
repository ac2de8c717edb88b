"""What the Makefile runs. None of it ships in the package."""
