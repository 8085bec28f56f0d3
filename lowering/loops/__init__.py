"""Passes that make loops, and improve them for any target."""
