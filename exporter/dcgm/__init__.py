"""The client of DCGM's host engine, for the fields that NVML cannot give."""
