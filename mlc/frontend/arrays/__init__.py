"""Arrays as NumPy has them: indexing, operators, views and writes."""
