"""SavedModel folders, read as data."""
