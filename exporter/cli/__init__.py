"""Flags, commands, and the wiring of the other packages."""
