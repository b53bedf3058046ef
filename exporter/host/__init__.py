"""What Linux knows without asking the driver."""
