"""The `job` command: what a Prometheus remembers of one job, or of all of them."""
