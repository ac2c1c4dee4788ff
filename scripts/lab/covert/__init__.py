"""Hosts and routers that try to signal through a tunnel, and the trial that listens."""
