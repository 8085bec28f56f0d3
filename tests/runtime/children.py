"""Runs code in a process of its own, where it may be sent signals, fork, or be given fewer CPUs."""

import os
import subprocess
import sys
import textwrap


def start_child(code, threads="", prelude=""):
    source = f"import os, mlc, numpy as np\n{textwrap.dedent(prelude)}\n{textwrap.dedent(code)}"
    environment = os.environ | {"MLC_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"}
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-u", "-c", source], env=environment, text=True, **pipes)


def in_child(code, threads="", prelude=""):
    with start_child(code, threads, prelude) as child:
        try:
            output, errors = child.communicate(timeout=300)
        finally:
            child.kill()
    assert child.returncode == 0, errors
    return output
