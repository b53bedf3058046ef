import sys
import tempfile
from pathlib import Path

from tools.benchmarks import fleet
from tools.benchmarks.fleet import queries, series

with tempfile.TemporaryDirectory() as scratch:
    match sys.argv[1:]:
        case ["series"]:
            series.report(Path(scratch))
        case ["queries"]:
            sys.exit(queries.report(Path(scratch)))
        case ["queries", directory]:
            sys.exit(queries.report(Path(directory)))
        case _:
            sys.exit(fleet.__doc__)
