"""The statement of a problem: equations, laws and data."""
