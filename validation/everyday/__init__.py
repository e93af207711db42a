"""Whether the problems that users type first are answered within rtol, and how soon."""
