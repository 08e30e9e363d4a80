# SPDX-License-Identifier: MIT
"""A recorder in a container names the whole host, or says what it would take."""

import json
import re
import shlex
import subprocess
import tarfile

import pytest

from tools.guest import CHECKOUT, Options

pytestmark = pytest.mark.slow

CONTAINER = CHECKOUT / "tests/incidents/container.sh"
OWN_PIDS = "--unshare-pid --as-pid-1"
HOST_MOUNT = "--ro-bind / /host"
NO_PTRACE = "--cap-drop CAP_SYS_PTRACE"

# From before the recording, a process in a container of Docker's keeps using up its quota.
ID = "c0ffee" * 10 + "c0de"
WORKLOAD = f"""
mkdir -p /var/lib/docker/containers/{ID}
echo '{{"Name": "/shop"}}' >/var/lib/docker/containers/{ID}/config.v2.json
echo node-7 >/etc/hostname
if [ -e /sys/fs/cgroup/cpu ]; then
    group=/sys/fs/cgroup/cpu/docker/{ID}; mkdir -p $group; echo 10000 >$group/cpu.cfs_quota_us
else
    group=/sys/fs/cgroup/docker/{ID}; mkdir -p $group
    echo +cpu | tee /sys/fs/cgroup/{{,docker/}}cgroup.subtree_control >/dev/null
    echo 10000 >$group/cpu.max
fi
exec 3< <(echo $BASHPID >$group/cgroup.procs; exec stage_stall work api 1 1 100000000)
read -r -u 3 _ tid
trap "kill $tid; wait $! || :; rmdir $group ${{group%/*}}; rm -r /var/lib/docker/containers" EXIT
"""


@pytest.fixture(autouse=True)
def needs_bubblewrap(kernel):
    if kernel.arch != "amd64":
        pytest.skip("the arm64 guests' root has no bubblewrap")


@pytest.fixture
def record(shared_guest, share, kutap):
    """Gives what the recorder printed, the trace's facts, and the workload's worst stall."""
    def run(options, source, cgroups="v2"):
        result = shared_guest(Options(cgroups=cgroups)).run(WORKLOAD + f"""
            {CONTAINER} {options} -- kutap record --source {source} -d 1s -o /tmp/t.kutap
            mv /tmp/t.kutap .; echo $tid""")
        stalls = kutap.json("explain", share / "t.kutap", "--tid", result.stdout.strip())["stalls"]
        return " ".join(result.stderr.split()), kutap.json("info", share / "t.kutap"), stalls[0]

    return run


def advice(info):
    return [text for text in info["limitations"] if "run it with" in text]


@pytest.mark.parametrize("options, cgroups", [
    pytest.param("", "v2", id="privileged"), pytest.param("", "v1", id="privileged-v1"),
    pytest.param(f"{NO_PTRACE} {HOST_MOUNT}", "v2", id="mounted")])
def test_the_whole_host_is_named(record, source, options, cgroups):
    said, info, stall = record(options, source, cgroups)
    assert "run it with" not in said and not advice(info)
    assert info["host"] == "node-7"
    root = stall["root_cause"]
    assert (root["cause"], root["name"], root["inferred"]) == ("throttled", f"/docker/{ID}", False)
    assert "the quota of container shop, 10.0 ms in every 100 ms" in root["text"]


@pytest.mark.parametrize("options, wanted", [
    pytest.param(OWN_PIDS, ["own pid namespace; run it with --pid=host", "/sys/fs/cgroup; run"],
                 id="isolated"),
    pytest.param(f"{OWN_PIDS} {HOST_MOUNT}", ["own pid namespace"], id="own-pids"),
    pytest.param(NO_PTRACE, ["/sys/fs/cgroup; run it with --pid=host and --privileged"],
                 id="unprivileged")])
def test_what_is_missing_is_said_and_kept(record, share, kutap, options, wanted):
    said, info, stall = record(options, "module")
    for words, text in zip(wanted, advice(info), strict=True):
        assert words in text and text in said
    assert (stall["root_cause"]["cause"], stall["root_cause"]["inferred"]) == ("throttled", False)
    # The container's own cgroup must not pass for the host's root.
    rows = kutap.json("stats", share / "t.kutap", "--by", "cgroup")["cgroup"]
    names = {row["name"] for row in rows}
    assert names >= {"/", "/tools/recorder"} if HOST_MOUNT in options else "/" not in names


def test_the_host_finds_recorders_in_containers(guest, share, kutap):
    """All three are process 1, and the last two share the host's /run/kutap."""
    shared = "--bind /run/kutap /run/kutap"
    result = guest.run(f"""
        mkdir -p /run/kutap
        for options in '' '{shared}' '{shared}'; do
            {CONTAINER} {OWN_PIDS} $options --dir /out -- \
                kutap record --snapshot --buffer 1M -o /out/t.kutap 2>>log &
        done
        for _ in {{1..600}}; do [ "$(grep -c 'in memory' log)" = 3 ] && break; sleep .2; done
        pgrep -x kutap >pids
        kutap status --json
        for pid in $(<pids); do cp "$(kutap snapshot --pid $pid)" $pid.kutap; done
        kill $(<pids); wait""")
    pids = [int(word) for word in (share / "pids").read_text().split()]
    statuses = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(pids) == 3 and sorted(status["pid"] for status in statuses) == pids
    assert all(status["folder"] == f"/proc/{status['pid']}/root/out" for status in statuses)
    assert all(kutap.json("info", share / f"{pid}.kutap")["complete"] for pid in pids)


@pytest.mark.parametrize("options, cgroups, statuses, words", [
    pytest.param("", "v2", ("ok", "ok"), "/proc/1/root", id="privileged"),
    pytest.param("", "v1", ("ok", "ok"), "v1, all in view", id="privileged-v1"),
    pytest.param(OWN_PIDS, "v2", ("warning", "warning"), "hostPID", id="isolated"),
    pytest.param(NO_PTRACE, "v2", ("warning", "warning"), "/host", id="unprivileged")])
def test_doctor(shared_guest, options, cgroups, statuses, words):
    report = shared_guest(Options(cgroups=cgroups)).run(
        f"{CONTAINER} {options} -- kutap doctor --passive --json")
    checks = {check["name"]: check for check in json.loads(report.stdout)["checks"]}
    assert (checks["namespaces"]["status"], checks["cgroups"]["status"]) == statuses
    assert words in checks["namespaces"]["detail"] + checks["cgroups"]["detail"]
    assert checks["dkms"]["status"] == "skipped"


def write_root(path, build_dir):
    """What the image of the Containerfile has of kutap, and the libraries that it needs."""
    files = {"/usr/bin/kutap": build_dir / "cli/kutap",
             "/usr/lib/kutap/kutap-symbols": build_dir / "lib/kutap-symbols"}
    needed = subprocess.check_output(["ldd", *files.values()], text=True)
    for library in re.findall(r"(/\S+) \(", needed):
        files["/usr/lib/libkutap.so.1" if "libkutap.so" in library else library] = library
    with tarfile.open(path, "w", dereference=True) as archive:
        for name, source in files.items():
            archive.add(source, name[1:])


def podman_options(manifest):
    """Podman 4.3 can play neither a DaemonSet nor hostPID, so this gives the same as flags."""
    import yaml  # which is installed only for the slow tests

    pod = yaml.safe_load(manifest.read_text().split("\n---\n")[1])["spec"]["template"]["spec"]
    container, = pod["containers"]
    paths = {volume["name"]: volume["hostPath"]["path"] for volume in pod["volumes"]}
    return shlex.join([
        *["--pid=host"] * pod["hostPID"],
        *["--privileged"] * container["securityContext"]["privileged"],
        f"--memory={container['resources']['limits']['memory'].removesuffix('i')}",
        *(f"--volume={paths[mount['name']]}:{mount['mountPath']}"
          for mount in container["volumeMounts"]), container["image"], *container["args"]])


def test_the_settings_of_the_daemon_set_under_podman(boot, lacked, share, kutap, build_dir):
    write_root(share / "root.tar", build_dir)
    result = boot(memory_mib=2048).run(WORKLOAD + f"""
        modprobe kutap
        for folder in /var/lib/containers /var/lib/kutap /var/tmp; do
            mkdir -p $folder; mount -t tmpfs tmpfs $folder
        done
        podman() {{ command podman --cgroup-manager cgroupfs --events-backend none "$@"; }}
        podman import -q --change 'ENTRYPOINT ["/usr/bin/kutap"]' root.tar localhost/kutap >&2
        podman run -d --name recorder --network none \\
            {podman_options(CHECKOUT / "packaging/daemonset.yaml")} >&2
        for _ in {{1..300}}; do kutap status >/dev/null 2>&1 && break; sleep 0.3; done
        sleep 1
        path=$(kutap snapshot); cp $path t.kutap; echo $tid $path
        podman stop -t 100 recorder >&2; podman logs recorder >log 2>&1""", timeout=400)
    tid, path = result.stdout.split()
    assert path.startswith("/var/lib/kutap/") and "warning" not in (share / "log").read_text()
    info = kutap.json("info", share / "t.kutap")
    assert (info["host"], info["source"]) == ("node-7", "module")
    *of_kernel, limitation = info["limitations"]
    assert len(of_kernel) == len(lacked)
    assert limitation.endswith("record without --light to see those")
    root = kutap.json("explain", share / "t.kutap", "--tid", tid)["stalls"][0]["root_cause"]
    assert "the quota of container shop" in root["text"]
    assert "serve" in kutap("export", share / "t.kutap", "--format", "folded", "-o", "-").stdout
