"""How many CPUs this process can keep busy: its affinity, and the quotas of its control groups."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from mlc.base.errors import DomainError

MAX_THREADS = 1024


def thread_setting() -> int | None:
    """MLC_NUM_THREADS, if it is set."""
    setting = os.environ.get("MLC_NUM_THREADS", "").strip()
    is_number = setting.isascii() and setting.isdigit() and len(setting) < 10
    if setting and not (is_number and 1 <= int(setting) <= MAX_THREADS):
        raise DomainError(f"MLC_NUM_THREADS must be a whole number from 1 to {MAX_THREADS}, not {setting!r}")
    return int(setting) if setting else None


def thread_count() -> int:
    """The most threads that mlc uses: MLC_NUM_THREADS, or else the CPUs that this process can keep busy."""
    return thread_setting() or min(available(), MAX_THREADS)


def available(root: Path = Path("/")) -> int:
    """The CPUs that this process can keep busy: those of its affinity, up to its quota.

    More threads than the quota would use it up early in each period, and then all be stopped for the rest.
    """
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *filter(None, map(_quota, _groups(root)))])


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _groups(root: Path) -> Iterator[Path]:
    """The folders of the process's groups, and of the groups above them, whose limits hold too."""
    own: dict[str, PurePosixPath] = {}  # by controller; version 2 names none
    for controllers, path in re.findall(r"^\d+:([^:\n]*):(/.*)$", _read(root / "proc/self/cgroup"), re.MULTILINE):
        own.update(dict.fromkeys(controllers.split(","), PurePosixPath(path)))
    mounts = _read(root / "proc/self/mountinfo")
    for top, point, kind, options in re.findall(r"^(?:\S+ ){3}(\S+) (\S+) .*- (cgroup2?) \S+ (\S+)", mounts, re.M):
        limits_cpus = kind == "cgroup2" or "cpu" in options.split(",")
        group = own.get("" if kind == "cgroup2" else "cpu")
        if limits_cpus and group is not None:
            is_visible = group.is_relative_to(top := _unescaped(top)) and ".." not in group.parts
            inside = group.relative_to(top) if is_visible else PurePosixPath()
            yield from (root / _unescaped(point).lstrip("/") / folder for folder in (inside, *inside.parents))


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), path)


def _quota(group: Path) -> int | None:
    """A control group's limit in whole CPUs, or None. No limit is spelt `max` in version 2, and -1 in version 1."""
    words = " ".join(_read(group / name) for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")).split()
    if len(words) != 2 or not all(word.isdecimal() and int(word) for word in words):
        return None
    return math.ceil(int(words[0]) / int(words[1]))
