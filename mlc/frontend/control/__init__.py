"""Loops, branches and maps as functions."""
