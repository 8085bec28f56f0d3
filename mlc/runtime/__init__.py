"""Running compiled code: the JIT engine, the native call path, memory and the thread pool."""
