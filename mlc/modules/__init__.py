"""A finished program, and the archive that stores it."""
