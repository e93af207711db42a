"""The times of the operations on a grid."""
