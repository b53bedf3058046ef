"""The error that is the operator's to fix."""


class ConfigError(Exception):
    """A flag or file is unusable. The message is one line and names the cause."""
