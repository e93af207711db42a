"""The best constants of a measure in functional inequalities, and the functions that attain them."""
