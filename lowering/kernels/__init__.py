"""Algorithms in the kernel DSL: what each tensor op computes, as loops over elements."""
