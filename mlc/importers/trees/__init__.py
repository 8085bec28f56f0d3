"""Ensembles of decision trees: how they are evaluated, and the files of the libraries that train them."""
