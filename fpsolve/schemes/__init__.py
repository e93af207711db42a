"""The schemes in space, and the march in time."""
