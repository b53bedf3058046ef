"""Measure what a fleet costs Prometheus: the series for each GPU, and each shipped query's time.

Run from the checkout, after `tests/e2e/install-servers build/servers`:

    .venv/bin/python -m tools.benchmarks.fleet series
    .venv/bin/python -m tools.benchmarks.fleet queries [DIRECTORY]

`queries` first builds the history of a made-up fleet. With DIRECTORY it is kept there, and used
again. Remove that after a change to the exporter's series or to the recording rules.
"""
