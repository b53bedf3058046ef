"""Where the counters come from, and following them while the exporter runs."""
