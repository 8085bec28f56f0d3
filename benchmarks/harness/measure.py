"""How a program, a model and a program's growth are measured. Each gives a row."""

import hashlib
import statistics
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.check import as_arrays
from harness.process import ROOT, PeerProcess, Setup
from harness.report import SUBJECT, Cell, Row, Run
from harness.spec import Workload
from models import Model
from peers.numpy_peer import XP
from workloads.call import WORKLOADS as TINY
from workloads.scaling import GROWTH

OUTCLASSED = 3.0  # a peer that takes this many times as long as another is not the best, whatever the noise
LONG_MS = 100.0
MODEL_PATIENCE = 10  # a model may take this many time-outs to compile
SCALING_SET = ROOT / "workloads/scaling.py"


def is_outclassed(row: Row, peer: str) -> bool:
    """Whether more rounds would be wasted on a peer. It takes two to show that, unless the calls are long."""
    rounds, best = row.cells[peer].rounds_ms, row.best()
    if peer == SUBJECT or not rounds or best is None:
        return False
    return min(rounds) > OUTCLASSED * (row.cells[best].ms or 0) and (len(rounds) > 1 or rounds[0] > LONG_MS)


def contenders(earlier: Run, name: str, peers: Sequence[str]) -> list[str]:
    """The peers that an earlier run does not rule out. JAX stays, since first calls are compared with it."""
    row = next((row for row in earlier.rows if row.name == name), Row(name, "", {}))
    beaten = {peer for peer, cell in row.cells.items() if cell.status != "ok" or is_outclassed(row, peer)}
    return [peer for peer in peers if peer in (SUBJECT, "jax") or peer not in beaten]


def write_reference(workload: Workload, path: Path) -> float:
    """Saves NumPy's results, and gives the megabytes that they and the inputs hold."""
    results = as_arrays(workload.define(XP, *(inputs := workload.inputs())))
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        np.savez(file, *results)
    Path(file.name).replace(path)
    return sum(array.nbytes for array in (*inputs, *results)) / 1e6


@dataclass(frozen=True)
class Bench:
    setup: Setup
    cache: Path
    threads: int
    rounds: int
    seconds: float

    def reference(self, workload: Workload) -> Path:
        """NumPy's results, kept for as long as the code that they come from stays the same."""
        folders = {self.setup.workloads.parent, ROOT / "workloads"}
        sources = [ROOT / name for name in ("harness/spec.py", "peers/namespace.py", "peers/numpy_peer.py")]
        sources += sorted(path for folder in folders for path in folder.glob("*.py"))
        texts = [np.__version__.encode(), *map(Path.read_bytes, [self.setup.workloads, *sources])]
        key = hashlib.sha256(b"".join(texts)).hexdigest()[:12]
        path = self.cache / "references" / f"{workload.name}-{key}.npz"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            for outdated in path.parent.glob(f"{workload.name}-*.npz"):
                outdated.unlink()
            write_reference(workload, path)
        return path

    def take_turns(self, row: Row, processes: Mapping[str, PeerProcess]) -> Row:
        """Times the peers that have passed the check, in an order that rotates from round to round."""
        order = list(processes)
        for _ in range(self.rounds):
            for peer in order:
                cell = row.cells[peer]
                if cell.status != "ok" or is_outclassed(row, peer):
                    continue
                reply = processes[peer].request("measure", seconds=self.seconds)
                if reply["status"] == "ok":
                    cell.rounds_ms.append(reply["ms"])
                    cell.ms = statistics.median(cell.rounds_ms)
                else:
                    row.cells[peer] = Cell(**reply)
            order = order[1:] + order[:1]
        return row

    def program(self, workload: Workload, processes: Mapping[str, PeerProcess]) -> Row:
        request = {"name": workload.name, "reference": str(self.reference(workload))}
        cells = {peer: Cell(**process.request("prepare", **request)) for peer, process in processes.items()}
        facts = {"flops": 2.0 * workload.multiply_adds} if workload.multiply_adds else {}
        return self.take_turns(Row(workload.name, workload.group, cells, facts), processes)

    def warm_up(self, process: PeerProcess) -> Cell:
        """Has a new process compile a tiny program, after which it holds all that any program needs."""
        write_reference(TINY[0], reference := self.setup.scratch / "tiny.npz")
        return Cell(**process.request("prepare", name=TINY[0].name, reference=str(reference)))

    def bare_mb(self) -> float:
        """The memory that mlc's first compilation adds to a process, however small the program."""
        with PeerProcess(SUBJECT, replace(self.setup, workloads=SCALING_SET)) as process:
            return self.warm_up(process).mb or 0.0

    def model(self, model: Model, peers: Sequence[str], bare_mb: float) -> Row:
        """Every peer starts in a new process. mlc does so twice: on an empty cache, and on what that left."""
        try:
            model.build(self.cache)
        except Exception as error:  # a missing package, or no network
            failure = Cell("failed", f"the model could not be built: {error!r:.200}")
            return Row(model.name, model.group, dict.fromkeys(peers, failure))
        mlc_cache = Path(tempfile.mkdtemp(dir=self.setup.scratch))
        setup = replace(self.setup, mlc_cache=mlc_cache, timeout=MODEL_PATIENCE * self.setup.timeout)
        request = {"name": model.name, "cache": str(self.cache), "threads": self.threads}
        facts = {"file_mb": model.files(self.cache).model.stat().st_size / 1e6, "bare_mb": bare_mb}
        with ExitStack() as stack:
            processes = {peer: stack.enter_context(PeerProcess(peer, setup)) for peer in peers}
            cells = {peer: Cell(**process.request("prepare_model", **request)) for peer, process in processes.items()}
            row = self.take_turns(Row(model.name, model.group, cells, facts), processes)
        if SUBJECT in peers and cells[SUBJECT].status == "ok":
            with PeerProcess(SUBJECT, setup) as process:
                cached = Cell(**process.request("prepare_model", **request))
            if cached.status != "ok":
                cells[SUBJECT] = replace(cached, note=f"from the cache: {cached.note}")
            figures = {"cached_ms": cached.first_call_ms, "cached_compile_ms": cached.compile_ms}
            facts |= {name: figure for name, figure in figures.items() if figure is not None}
        return row

    def growth(self, workload: Workload) -> Row:
        """mlc alone, in a new process, where no earlier program has left memory to reuse."""
        reference = self.setup.scratch / "scaled.npz"
        facts = {"data_mb": write_reference(workload, reference), "work": GROWTH[workload.define.__name__].work}
        with PeerProcess(SUBJECT, replace(self.setup, workloads=SCALING_SET)) as process:
            self.warm_up(process)
            cell = Cell(**process.request("prepare", name=workload.name, reference=str(reference)))
            return self.take_turns(Row(workload.name, workload.group, {SUBJECT: cell}, facts), {SUBJECT: process})
