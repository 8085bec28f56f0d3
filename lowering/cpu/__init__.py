"""Passes that fit loops to a CPU: its caches, threads and vector registers."""
