"""The status page: the files beside this one, and the report that they show."""

from pathlib import Path

_HERE = Path(__file__).parent
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

# Without frame-ancestors, which would overrule an operator's X-Frame-Options.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
)


def files() -> dict[str, tuple[str, bytes]]:
    """The type and content at each URL. Read at the start, so that no request names a file."""
    return {"/": ("text/html", (_HERE / "index.html").read_bytes())} | {
        f"/static/{path.name}": (_TYPES[path.suffix], path.read_bytes())
        for path in _HERE.iterdir()
        if path.suffix in _TYPES
    }
