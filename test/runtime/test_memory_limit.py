"""The limit is that of the process's own cgroup, or of one above it."""

import pytest

from adsil.runtime.memory_limit import cgroup_limit

V1, V2 = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw"
MAX, OLD = "memory.max", "memory.limit_in_bytes"


@pytest.mark.parametrize(
    ("groups", "root", "system", "files", "limit"),
    [
        ("0::/job/step", "/", V2, {f"job/step/{MAX}": "max", f"job/{MAX}": 7, MAX: 9}, 7),
        ("0::/job/step", "/", V2, {f"job/step/{MAX}": 5, f"job/{MAX}": 7, f"other/{MAX}": 1}, 5),
        ("0::/", "/", V2, {MAX: 9}, 9),
        ("0::/job", "/", V2, {f"job/{MAX}": "max"}, None),
        ("0::/../outside", "/", V2, {MAX: 9}, 9),
        ("5:cpu:/a\n4:memory:/b:c\n0::/a", "/", V1, {f"a/{OLD}": 1, f"b:c/{OLD}": 3}, 3),
        ("4:memory:/docker/id/job", "/docker/id", V1, {f"job/{OLD}": 3, OLD: 4}, 3),
        ("nonsense", "/", V2, {MAX: 9}, None),
    ],
)
def test_the_lowest_limit_above_the_process(tmp_path, groups, root, system, files, limit):
    for name, text in files.items():
        file = tmp_path / "a mount" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")
    (tmp_path / "cgroup").write_text(f"{groups}\n")
    (tmp_path / "mountinfo").write_text(
        "20 1 8:1 / / rw - ext4 /dev/sda rw\n"
        f"30 20 0:26 {root} {tmp_path}/a\\040mount rw shared:4 - {system}\n"
    )
    assert cgroup_limit(tmp_path) == limit


def test_a_system_without_cgroups_has_no_limit(tmp_path):
    assert cgroup_limit(tmp_path) is None
