"""Problem files and tables."""
