"""From a snapshot to series to bytes."""
