"""Recording a program: tracers, the ops on them, dtypes and the lines that they come from."""
