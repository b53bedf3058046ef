"""Other people's text, made fit for one line of ours."""


def one_line(text: str) -> str:
    """Quote and escape it if it has a line break or another character that does not print."""
    return text if text.isprintable() else ascii(text)
