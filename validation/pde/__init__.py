"""The grid solver against closed forms, and its use of threads."""
