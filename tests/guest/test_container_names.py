# SPDX-License-Identifier: MIT
"""Names of containers, pods and processes, as the recorder finds them on a running node."""

import json
import shutil

import pytest

from flight import fly, snapshots
from runtimes import POD_SUFFIX, RUNTIMES, setup_script, write_image

pytestmark = pytest.mark.slow

# Leaves a log of the steps in the test's folder, and shows the runtime's on a failure.
STEPS = r"""
exec 7>steps; BASH_XTRACEFD=7 PS4='$SECONDS '; set -xE
trap 'tail -n 20 /tmp/*.log >&2' ERR
"""

# Redis and its neighbour share CPU 0, and all else has CPU 1.
INCIDENTS = r"""
mkfifo /tmp/box/go
start cache 2 'exec redis-server --save "" --requirepass hunter2'
start batch 262144 'while read line </box/go; do while [ -e /box/spin ]; do :; done; done'
export REDISCLI_AUTH=hunter2
await redis-cli ping
await pgrep -f '^sh -c while read'
redis=$(pgrep -x redis-server) hog=$(pgrep -f '^sh -c while read')
taskset -apc 0 $redis >/dev/null; taskset -pc 0 $hog >/dev/null; taskset -pc 1 $$ >/dev/null
echo $redis $hog >pids
quota() {
    if [[ -d /sys/fs/cgroup/cpu ]]; then
        cd /sys/fs/cgroup/cpu$(sed -n 's/.*:cpu,cpuacct://p' /proc/$redis/cgroup)
        echo 1000000 >cpu.cfs_period_us; echo ${1/max/-1} >cpu.cfs_quota_us; cd -
    else
        echo $1 1000000 >/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/$redis/cgroup)/cpu.max
    fi
}
# under_load NAME COMMAND...
under_load() {
    fly -o $d/$1.kutap
    redis-cli -r -1 -i 0.05 eval 'for i = 1, 100000 do end' 0 >/dev/null &
    sleep 1.5; "${@:2}"; sleep 0.5
    kill $!; land; cp $d/$1.kutap .
}
neighbour() { touch /tmp/box/spin; echo >/tmp/box/go; sleep 1.5; rm /tmp/box/spin; }
throttle() { quota 1000; sleep 2; quota max; }
buffer='--buffer=16M --without=stack'
under_load neighbour neighbour
under_load quota throttle

mkdir snapshots
fly -o snapshots/t.kutap --cooldown 1h --trigger 'oncpu>300ms,container=brief' \
    --trigger 'oncpu>300ms,container=cache'
neighbour
start brief 1024 'while [ ! -e /box/end ]; do :; done'
await compgen -G 'snapshots/*.kutap'
touch /tmp/box/end
await bash -c '! pgrep -f "^sh -c while \["'
sleep 1
ask snapshot; land; cp $d/log .
"""


@pytest.mark.parametrize("runtime, cgroups", [
    *((runtime, "v2") for runtime in RUNTIMES), ("podman", "v1"), ("containerd", "v1")])
def test_real_runtime(kernel, boot, share, kutap, runtime, cgroups):
    if kernel.name != "6.12":
        pytest.skip("the runtimes are slow to start, and do not depend on the kernel")
    if runtime in ("dockerd", "kubelet") and not shutil.which(runtime):
        pytest.skip(f"{runtime} is not installed")
    write_image(share / "image.tar", kernel.initramfs / "busybox")
    guest = boot(memory_mib=2048, cgroups=cgroups, append="norandmaps")
    fly(guest, "module", STEPS + setup_script(runtime) + INCIDENTS, timeout=600)
    redis, hog = map(int, (share / "pids").read_text().split())

    def names(container):
        pod = {"pod": container + POD_SUFFIX, "namespace": "shop"} if runtime == "kubelet" else {}
        return {"container": container, **pod}

    def label(container):
        return "container " + "/".join(reversed(names(container).values()))

    stall = kutap.json("explain", share / "neighbour.kutap", "--port", "6379")["stalls"][0]
    assert (stall["kind"], stall["root_cause"]["cause"]) == ("request", "cpu_wait")
    assert {"pid": hog, "inner_pid": 1, **names("batch")}.items() <= stall["culprit"].items()
    assert {"pid": redis, "inner_pid": 1, **names("cache")}.items() <= stall.items()
    assert label("batch") in stall["verdict"]

    stall = kutap.json("explain", share / "quota.kutap", "--container", "cache")["stalls"][0]
    assert (stall["kind"], stall["root_cause"]["cause"]) == ("request", "throttled")
    assert f"by the quota of {label('cache')}, 1.00 ms in every 1.00 s" in stall["verdict"]
    rows = kutap.json("stats", share / "quota.kutap", "--by", "container")["container"]
    assert {row["container"] for row in rows if row["throttled_ns"]} == {"cache"}

    # The neighbour's spinning fired neither rule, and `brief` had gone by the last snapshot.
    fired, last = snapshots(share / "snapshots")
    assert "container=brief" in kutap.json("info", fired)["firing"]["rule"]
    warnings = [line for line in (share / "log").read_text().splitlines() if "such" in line]
    assert len(warnings) == 1 and "container=brief" in warnings[0]
    row, = kutap.json("stats", last, "--by", "container", "--container", "brief")["container"]
    assert names("brief").items() <= row.items()


POD_UID = "6f1c2d3e-4a5b-4c6d-8e7f-0123456789ab"
POD = f"kubepods.slice/kubepods-pod{POD_UID.replace('-', '_')}.slice"
NODE = f"""
mount -t tmpfs tmpfs /var/log; mkdir -p /var/log/{{containers,pods}}
mkdir /var/log/pods/shop_cart-7d9f8b6c54-x2x4z_{POD_UID}
# run_in DIGIT NAME COMMAND...: in a new container of the pod.
run_in() {{
    id=$(printf "$1%.0s" {{1..64}})
    cgroup=/sys/fs/cgroup/{POD}/crio-$id.scope
    log=/var/log/containers/cart-7d9f8b6c54-x2x4z_shop_$2-$id.log
    touch $log; mkdir -p $cgroup; sleep 1
    (echo $BASHPID >$cgroup/cgroup.procs; exec "${{@:3}}") || :
    rmdir $cgroup; rm $log
}}
spin=(timeout 1 sh -c 'while :; do :; done')
"""


def test_a_trigger_follows_a_pod_that_starts_later(guest, share, kutap, source):
    fly(guest, source, NODE + f"""
        fly -o t.kutap --without stack --cooldown 1ms \\
            --trigger 'oncpu>300ms,pod=shop/cart,container=app'
        "${{spin[@]}}" || :
        run_in a sidecar "${{spin[@]}}"
        run_in b app "${{spin[@]}}"
        run_in c app "${{spin[@]}}"
        await compgen -G 't.*2.kutap'
        land
        umount /var/log; rmdir /sys/fs/cgroup/{POD} /sys/fs/cgroup/kubepods.slice""")
    fired = []
    for path in snapshots(share):
        tid = kutap.json("info", path)["firing"]["tid"]
        row, = kutap.json("stats", path, "--by", "thread", "--tid", str(tid))["thread"]
        fired.append((row["namespace"], row["pod"], row["container"], row["container_id"][0]))
    assert fired == [("shop", "cart-7d9f8b6c54-x2x4z", "app", digit) for digit in "bc"]


def test_a_file_system_that_hangs_costs_only_its_own_names(guest, share, kutap):
    """Nothing answers on the FUSE device, so whatever touches the mount sleeps."""
    fly(guest, "module", NODE + """
        modprobe fuse; exec 8<>/dev/fuse 9<>/dev/fuse; mkdir -p /var/lib/docker
        hang() { mount -cin -t fuse -o fd=$1,rootmode=40000,user_id=0,group_id=0 hung $2; }
        hang 8 /var/lib/docker
        fly -o t.kutap --without stack
        run_in a first sleep 1
        run_in b second true
        run_in c third true
        hang 9 /var/log
        cgroup=/sys/fs/cgroup/docker/$(printf 'd%.0s' {1..64}); mkdir -p $cgroup
        (echo $BASHPID >$cgroup/cgroup.procs; exec sleep 2)
        ls /proc/$recorder/task | wc -l >threads
        land
        exec 8>&- 9>&-; umount -cl /var/lib/docker /var/log /var/log
        find /sys/fs/cgroup/{docker,kubepods.slice} -depth -type d -delete""")
    assert int((share / "threads").read_text()) > 2, "no lookup hung"
    assert kutap.json("info", share / "t.kutap")["complete"]
    rows = kutap.json("stats", share / "t.kutap", "--by", "container")["container"]
    assert {row["container"] for row in rows} == {"first", "second", "third", "d" * 12}


@pytest.mark.parametrize("options", ["", "--snapshot"])
def test_titles(guest, share, kutap, source, options):
    fly(guest, source, f"""
        loop='while :; do sleep 0.2; done'
        fly -o t.kutap --without stack {options}
        (exec -a 'shop: order worker --password=hunter2' bash -c "$loop") & titled=$!
        unshare --pid --fork --kill-child bash -c "$loop" hunter2 & boxed=$!
        sleep 2
        echo $titled $(pgrep -P $boxed) >pids
        {'ask snapshot' if options else ''}
        land; kill -9 $titled $boxed""")
    titled, boxed = map(int, (share / "pids").read_text().split())
    trace, = share.glob("*.kutap")
    rows = {row["pid"]: row for row in kutap.json("stats", trace, "--by", "process")["process"]}
    assert (rows[titled]["process_title"], rows[titled].get("inner_pid")) == (
        "shop: order worker", None)
    assert (rows[boxed].get("process_title"), rows[boxed]["inner_pid"]) == (None, 1)
    # Over a whole recording, each kworker may have served several workqueues, and so show none.
    if options:
        assert any(row.get("process_title", "").startswith("kworker/") for row in rows.values())
    assert "hunter2" not in json.dumps(rows)
