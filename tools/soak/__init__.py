"""Random faults against the real exporter on a simulated node. See docs/contributing.md."""
