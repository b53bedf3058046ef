"""The field catalog, and the counters CSV that picks from it."""
