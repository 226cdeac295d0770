"""The live daemon: threads, wall clock, connections, control and metrics."""
