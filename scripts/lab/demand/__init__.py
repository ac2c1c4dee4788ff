"""Workloads, and attempts to signal, for a tunnel whose rate follows demand."""
