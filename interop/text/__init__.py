"""Text as people save it: encodings, numbers and names, for every reader of a user's file."""
