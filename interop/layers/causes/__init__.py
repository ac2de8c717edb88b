"""The faults that a layer can have, and the search for those that give what a port recorded."""
