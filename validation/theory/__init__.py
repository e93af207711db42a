"""The checks of the theorems, on problems where those hold."""
