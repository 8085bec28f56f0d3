"""A module as an object file and a header, for programs with no Python."""
