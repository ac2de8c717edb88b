"""What the checks need from a file that is run as the port, whatever its format."""
