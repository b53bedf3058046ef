"""Other people's text, made fit for an error message or a YAML comment."""


def printable(text: str) -> str:
    """Quote and escape it if any character does not print.

    Escaping only the control characters, as the log does, leaves some that YAML forbids.
    """
    return text if text.isprintable() else ascii(text)
