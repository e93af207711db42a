"""Models of learning as mean-field flows, which particles train."""
