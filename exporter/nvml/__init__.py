"""The worker's side: the only code that loads NVML.

The serving process imports `messages`, `progress` and `prctl` from here, and nothing else.
"""
