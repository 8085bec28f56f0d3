"""Quotas are read from mock files, laid out as the kernel's are."""

import os

import pytest

from mlc.runtime import cpus

V2 = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "33 25 0:28 {top} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "34 25 0:29 {top} /sys/fs/cgroup/cpu,cpuacct rw master:9 - cgroup cgroup rw,cpu,cpuacct\n"
)


def v1(folder, quota):
    return {f"cpu,cpuacct/{folder}cpu.cfs_{name}_us": f"{n}\n" for name, n in [("quota", quota), ("period", 100_000)]}


CASES = {
    "no files": ("", "", {}, 64),
    "v2, no limit": ("0::/\n", V2, {"cpu.max": "max 100000\n"}, 64),
    "v2, a container": ("0::/\n", V2, {"cpu.max": "400000 100000\n"}, 4),
    "v2, a fraction": ("0::/\n", V2, {"cpu.max": "125000 50000\n"}, 3),
    "v2, under one CPU": ("0::/\n", V2, {"cpu.max": "1000 100000\n"}, 1),
    "v2, above the affinity": ("0::/\n", V2, {"cpu.max": "9900000 100000\n"}, 64),
    "v2, a parent's limit": ("0::/a/b\n", V2, {"a/cpu.max": "200 100\n", "a/b/cpu.max": "800 100\n"}, 2),
    "v2, a sibling's limit": ("0::/a/b\n", V2, {"a/c/cpu.max": "200 100\n"}, 64),
    "v2, a space in the mount": ("0::/\n", V2.replace("cgroup rw", r"cgroup/a\040b rw"), {"a b/cpu.max": "5 1"}, 5),
    "v2, nonsense": ("0::/\n", V2, {"cpu.max": "100000 0\n"}, 64),
    "v1, no limit": ("3:cpu,cpuacct:/\n", V1.format(top="/"), v1("", -1), 64),
    "v1, a service": ("4:cpuset:/\n3:cpu,cpuacct:/job\n", V1.format(top="/"), v1("", -1) | v1("job/", 600_000), 6),
    "v1, a container": ("3:cpu,cpuacct:/docker/f0\n", V1.format(top="/docker/f0"), v1("", 200_000), 2),
    "v1 beside v2": ("3:cpu,cpuacct:/\n0::/\n", V2 + V1.format(top="/"), v1("", 700_000), 7),
}


@pytest.mark.parametrize("groups, mounts, files, expected", CASES.values(), ids=CASES)
def test_a_quota_limits_the_cpus(groups, mounts, files, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    listed = {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts} if groups else {}
    for name, text in (listed | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpus.available(tmp_path) == expected
