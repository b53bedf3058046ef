"""A stand-in for DCGM's host engine.

It shares no layout or constant with the client, so that the two cannot share a mistake.
"""

from exporter.simulator.engine.server import StandInEngine

__all__ = ["StandInEngine"]
