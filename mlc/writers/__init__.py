"""From a module to the file formats of other runtimes."""
