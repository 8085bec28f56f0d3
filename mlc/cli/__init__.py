"""The commands mlc-opt and mlc-run."""
