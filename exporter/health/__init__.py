"""Pure rules: readings in, verdicts out. No driver, clock or logger is in reach."""
