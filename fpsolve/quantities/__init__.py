"""What can be measured, and when it is finite."""
