# SPDX-License-Identifier: MIT
"""Call stacks in real recordings: whole, and named rightly or not at all."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from flight import fly

IN_KERNEL, JIT = 1, 4
TRUNCATED, NO_USER = 1, 2
KERNEL_ONLY = 1
SECRET = b"-STACKSECRET"

# Outermost first. "L" is a run of frames in libc. "V" is in the vDSO, or a stub without a name.
NAP = r"( alpha_nap( L)?| spin( L)?( V)*)?"
TOUR = re.compile(rf"_start L main tour( L| poke( L)?| L compare({NAP}| L( V)?( handler{NAP})?))?"
                  r"( V)?|L await_pokes( L| V)?")

# The same code under other names.
COPIES = """
    cp $(type -P known_stacks) /tmp/alpha
    sed s/alpha_nap/omega_nap/g /tmp/alpha >/tmp/omega; chmod +x /tmp/omega
    rm -f /tmp/fifo /tmp/ready; mkfifo /tmp/fifo
    until_ready() { until [ -e /tmp/ready ]; do sleep 0.05; done; rm /tmp/ready; sleep 0.1; }
"""


@pytest.fixture
def read(build_dir, share, kutap):
    """Gives a trace's stack information and its stacks."""
    def read(name="t.kutap"):
        info, *stacks = map(json.loads, subprocess.run(
            [build_dir / "tests/guest/list_stacks", share / name], check=True,
            stdout=subprocess.PIPE).stdout.splitlines())
        switches = kutap.json_lines("events", share / name, "--type", "switch")
        preemptions = {each["time_ns"] for each in switches if each["prev_state"] == "runnable"}
        for stack in stacks:
            stack["names"] = [name for name, _, _ in stack["frames"]]
            stack["preempted"] = stack["start_ns"] in preemptions
        return info, stacks
    return read


@pytest.fixture
def on_x86(kernel):
    if kernel.arch != "amd64":
        pytest.skip("the guest has too few tools")


def having(stacks, *names, **members):
    return [stack for stack in stacks if set(names) <= set(stack["names"])
            and all(stack[key] == value for key, value in members.items())]


def user_path(stack):
    words = []
    for name, path, flags in reversed(stack["frames"]):
        if flags & IN_KERNEL:
            break
        if "libc.so" in path:
            words += [] if words[-1:] == ["L"] else ["L"]
        else:
            words.append("V" if path == "[vdso]" or not name or "@plt" in name else name)
    return " ".join(words)


def check_tour(stacks, rounds):
    toured = having(stacks, comm="tour")
    for kind, share in ("wait", 0.99), ("sample", 0.95), ("waker", 0.95):
        paths = [user_path(stack) + "!" * stack["flags"] for stack in having(toured, kind=kind)]
        wrong = [path for path in paths if not TOUR.fullmatch(path)]
        print(f"{kind}: {len(paths) - len(wrong)} of {len(paths)} are whole and right")
        assert paths and len(wrong) <= (1 - share) * len(paths), wrong
    assert len(having(toured, "handler", "alpha_nap", "schedule", kind="wait")) >= rounds * 0.8
    assert any(path == "[vdso]" for stack in having(toured, "handler", "spin", kind="sample")
               for _, path, _ in stack["frames"])
    sleeper = having(toured, "await_pokes", kind="wait")[0]["tid"]
    assert having(toured, "poke", "try_to_wake_up", kind="waker", woken=sleeper)


def test_stacks_are_whole_without_frame_pointers(guest, share, read):
    guest.run(f"""{COPIES}
        /tmp/omega touch /tmp/ready hibernate /tmp/fifo & until_ready
        kutap record --stack-rate 499 -o /tmp/t.kutap -- /tmp/alpha tour 50
        : >/tmp/fifo; wait; mv /tmp/t.kutap .""")
    info, stacks = read()
    assert (info["flags"], info["min_wait_ns"]) == (0, 1_000_000)
    check_tour(stacks, 50)
    [asleep] = having(stacks, comm="omega")
    assert user_path(asleep) == "_start L main hibernate L" and "fifo_open" in asleep["names"]
    assert asleep["start_ns"] == 0 and asleep["dur_ns"] > 50 * 16_000_000
    assert not having(stacks, comm="kutap-symbols")
    assert not having(stacks, "kutap_recorder_dispatch") + having(stacks, "poll_until")
    assert SECRET not in (share / "t.kutap").read_bytes()


@pytest.mark.slow
def test_a_snapshot_names_what_has_exited(guest, share, read):
    fly(guest, "module", f"""{COPIES}
        cp /tmp/omega /tmp/early; /tmp/early touch /tmp/ready hibernate /tmp/fifo naps 3 &
        early=$!; until_ready
        buffer=--buffer=64M; fly -S --stack-rate 499 -o $d/t.kutap
        /tmp/alpha tour 50; : >/tmp/fifo; wait $early
        /tmp/omega touch /tmp/ready hibernate /tmp/fifo & until_ready; sleep 2
        if grep -x kutap-symbols /proc/[0-9]*/comm; then false; fi
        ask snapshot; land; : >/tmp/fifo; mv $d/t.*.kutap t.kutap""")
    _, stacks = read()
    check_tour(stacks, 50)
    assert len(having(stacks, "omega_nap", "main", comm="early", kind="wait")) >= 3
    assert len(having(stacks, "hibernate", "wait_for_partner", "schedule", comm="omega")) == 1
    assert SECRET not in (share / "t.kutap").read_bytes()


def naps(stacks, comm):
    """The names that a program's naps have, in order. An unnamed one is None."""
    # A thread that is preempted as it wakes has a second wait in the same nap.
    waits = sorted(having(stacks, "do_nanosleep", comm=comm, kind="wait", preempted=False),
                   key=lambda stack: stack["start_ns"])
    return [next((name for name in stack["names"] if name.endswith("_nap")), None)
            for stack in waits]


def service_capabilities():
    unit = Path(__file__).parents[2] / "packaging/systemd/kutap.service.in"
    return ",".join("+" + name.lower() for name in re.findall(r"[= ]CAP_(\w+)", unit.read_text()))


@pytest.mark.slow
def test_programs_that_exec_exit_or_are_replaced(guest, read):
    guest.run(f"""{COPIES}
        mkdir -p /tmp/a /tmp/b; cp /tmp/alpha /tmp/a/execs; cp /tmp/omega /tmp/b/execs
        cp /tmp/alpha /tmp/upgraded; cp /tmp/alpha /tmp/gone; cp /tmp/alpha /tmp/rewritten
        /tmp/upgraded touch /tmp/ready hibernate /tmp/fifo naps 3 hibernate /tmp/fifo & until_ready
        cp /tmp/omega /tmp/new; mv /tmp/new /tmp/upgraded
        was=$(cat /proc/sys/kernel/randomize_va_space); echo 0 >/proc/sys/kernel/randomize_va_space
        modprobe kutap
        setpriv --bounding-set=-all,{service_capabilities()} kutap record -o t.kutap -- sh -ec '
            /tmp/a/execs naps 3 exec /tmp/b/execs naps 3 exec /tmp/a/execs naps 1
            : >/tmp/fifo; sleep 0.5; /tmp/upgraded naps 2
            kill -STOP $PPID
            /tmp/gone naps 2; rm /tmp/gone; cp /tmp/omega /tmp/gone
            /tmp/rewritten naps 2; sleep 0.05; cat /tmp/omega >/tmp/rewritten
            kill -CONT $PPID'
        echo $was >/proc/sys/kernel/randomize_va_space; : >/tmp/fifo; wait""")
    _, stacks = read()
    assert naps(stacks, "execs") == ["alpha_nap"] * 3 + ["omega_nap"] * 3 + ["alpha_nap"]
    assert naps(stacks, "upgraded") == ["alpha_nap"] * 3 + ["omega_nap"] * 2
    assert naps(stacks, "gone") == naps(stacks, "rewritten") == [None] * 2


@pytest.mark.slow
def test_lost_mappings_give_no_wrong_name(guest, read):
    guest.run(f"""{COPIES}
        mkdir -p /tmp/a /tmp/b; cp /tmp/alpha /tmp/a/lost; cp /tmp/omega /tmp/b/lost
        was=$(cat /proc/sys/kernel/randomize_va_space); echo 0 >/proc/sys/kernel/randomize_va_space
        kutap record -o t.kutap -- sh -ec '
            kill -STOP $PPID
            taskset 1 /tmp/a/lost naps 2 map 4000 exec /tmp/b/lost naps 2 touch /tmp/ready \
                hibernate /tmp/fifo naps 2 hibernate /tmp/fifo &
            until [ -e /tmp/ready ]; do sleep 0.05; done
            kill -CONT $PPID; sleep 1; : >/tmp/fifo; sleep 1; : >/tmp/fifo'
        echo $was >/proc/sys/kernel/randomize_va_space""")
    assert naps(read()[1], "lost") == ["alpha_nap"] * 2 + [None] * 2 + ["omega_nap"] * 2


@pytest.mark.slow
def test_a_container_is_named_by_its_own_files(guest, read, on_x86):
    guest.run(f"""{COPIES}
        mkdir -p /tmp/root; cp /tmp/alpha /tmp/jailed
        kutap record -o t.kutap -- unshare -mpf sh -ec '
            mount -t tmpfs none /tmp/root; cd /tmp/root; mkdir usr tmp; mount --bind /usr usr
            ln -s usr/lib usr/lib64 .; cp /tmp/omega tmp/jailed
            echo 10000000 8 compiled >tmp/perf-1.map
            exec chroot . /tmp/jailed naps 100 generated 100'""")
    _, stacks = read()
    assert set(naps(stacks, "jailed")) == {"omega_nap"}
    assert having(stacks, "omega_nap", "compiled", comm="jailed")


@pytest.mark.slow
def test_a_program_that_overlayfs_copied_up_is_named(guest, read):
    guest.run(f"""{COPIES}
        program=$(type -P known_stacks); chown root $program
        $program touch /tmp/ready hibernate /tmp/fifo & until_ready
        kutap record -o t.kutap -- $program naps 2; : >/tmp/fifo; wait""")
    _, stacks = read()
    assert having(stacks, "hibernate", "main") and naps(stacks, "known_stacks") == ["alpha_nap"] * 2


@pytest.mark.slow
def test_a_fifo_for_a_perf_map_gives_unnamed_frames(guest, read):
    guest.run(f"""{COPIES}
        timeout 60 kutap record -o t.kutap -- sh -c '
            mkfifo /tmp/perf-$$.map; exec /tmp/alpha generated 100'
        rm /tmp/perf-*.map""")
    generated = [name for stack in having(read()[1], "alpha_nap")
                 for name, _, flags in stack["frames"] if flags & JIT]
    assert set(generated) == {""}


@pytest.mark.slow
def test_a_file_on_a_hung_mount_holds_nothing_up(boot, read, on_x86):
    boot().run(f"""{COPIES}
        modprobe brd rd_size=16384; modprobe dm-mod; modprobe ext4; mkdir /tmp/disk
        dmsetup --noudevsync create disk --table '0 32768 linear /dev/ram0 0'; dmsetup mknodes
        mkfs.ext4 -q /dev/mapper/disk; mount /dev/mapper/disk /tmp/disk
        cp /tmp/alpha /tmp/disk/hung
        /tmp/disk/hung naps 1 touch /tmp/ready naps 100000 & until_ready
        sync; dd if=/tmp/disk/hung iflag=nocache count=0; dmsetup suspend --nolockfs disk
        timeout 60 kutap record -o t.kutap -- /tmp/omega naps 10
        dmsetup --noudevsync resume disk; kill $!""")
    _, stacks = read()
    assert set(naps(stacks, "hung")) == {None}
    assert naps(stacks, "omega") == ["omega_nap"] * 10


@pytest.mark.slow
def test_a_mount_is_busy_only_for_a_while(guest, on_x86):
    fly(guest, "module", f"""{COPIES}
        mkdir -p /tmp/brief
        for mode in -S -z; do
            mount -t tmpfs none /tmp/brief; cp /tmp/alpha /tmp/brief
            fly $mode -o $d/t$mode.kutap; /tmp/brief/alpha naps 50
            if [ $mode = -S ]; then umount /tmp/brief; else await umount /tmp/brief; fi
            land
        done""")


@pytest.mark.slow
def test_a_stripped_go_program_is_named(guest, share, read, on_x86):
    if not shutil.which("go"):
        pytest.skip("golang-go is not installed")
    (share / "main.go").write_text("""package main
        import "syscall"
        //go:noinline
        func snooze() { syscall.Nanosleep(&syscall.Timespec{Nsec: 8000000}, nil) }
        func main() { for i := 0; i < 50; i++ { snooze() } }""")
    subprocess.run(["go", "build", "-ldflags=-s -w", "-o", "gopher", "main.go"], cwd=share,
                   check=True)
    guest.run("cp gopher /tmp; kutap record -o t.kutap -- /tmp/gopher")
    assert len(having(read()[1], "main.snooze", "main.main", "runtime.main", kind="wait")) >= 45


@pytest.mark.slow
def test_a_killed_stream_keeps_its_stacks(guest, read):
    fly(guest, "module", f"""{COPIES}
        fly -o $d/t.kutap; /tmp/alpha naps 20
        await grep -rqa alpha_nap $d --include '*kutap*'
        kill -9 $recorder; wait $recorder || :; mv $d/*kutap* t.kutap""")
    assert having(read()[1], "alpha_nap", "main", kind="wait")


@pytest.mark.slow
def test_of_many_sleepers_the_latest_get_stacks(boot, read):
    boot().run(f"""{COPIES}
        /tmp/alpha crowd 6000 touch /tmp/ready hibernate /tmp/fifo & until_ready
        kutap record -o t.kutap -- sh -c '
            /tmp/omega touch /tmp/ready hibernate /tmp/fifo &
            until [ -e /tmp/ready ]; do sleep 0.05; done; sleep 0.1'""", timeout=900)
    info, stacks = read()
    assert 200 <= len(having(stacks, "doze")) <= 4096 and info["skipped"] >= 6000 - 4096
    assert having(stacks, "hibernate", "wait_for_partner", "schedule", comm="omega")


@pytest.mark.slow
def test_options_and_what_stacks_go_without(guest, share, kutap, read):
    result = guest.run(f"""{COPIES}
        try() {{ name=$1; shift; kutap record -o $name.kutap "$@" -- /tmp/alpha naps 5 2>$name; }}
        try without --without stack
        try long --stack-wait 1000s --stack-rate 0
        KUTAP_SYMBOLS_HELPER=/none try unhelped
        KUTAP_SYMBOLS_HELPER=/none kutap doctor --json >doctor || :
        was=$(cat /proc/sys/kernel/kptr_restrict); echo 2 >/proc/sys/kernel/kptr_restrict
        try hidden; try hidden_tracefs --source tracefs
        echo $was >/proc/sys/kernel/kptr_restrict
        kutap record --stack-rate 5000 || echo $?""")
    assert result.stdout.split() == ["2"] and "at most 1000" in result.stderr
    assert read("without.kutap") == (None, []) and "stack" not in (share / "without").read_text()
    info, stacks = read("long.kutap")
    assert (info["min_wait_ns"], info["sample_period_ns"], stacks) == (10**12, 0, [])

    info, stacks = read("unhelped.kutap")
    assert naps(stacks, "alpha") == [None] * 5 and info["not_unwound"] >= 5
    assert all(stack["flags"] & NO_USER for stack in having(stacks, comm="alpha"))
    assert "kutap-symbols" in (share / "unhelped").read_text()
    assert "does not run" in (share / "doctor").read_text()

    _, stacks = read("hidden.kutap")
    assert having(stacks, "alpha_nap") and "kptr_restrict" in (share / "hidden").read_text()
    assert not any(flags & IN_KERNEL for stack in stacks for _, _, flags in stack["frames"])
    assert not read("hidden_tracefs.kutap")[1]


@pytest.mark.slow
def test_tracefs_gives_uninterruptible_sleeps(guest, kernel, share, kutap, read):
    guest.run(f"""{COPIES}
        kutap record --source tracefs -o t.kutap -- sh -c '
            /tmp/alpha vfork 50000 naps 3
            /tmp/omega touch /tmp/ready vfork 60000000 & echo $! >/tmp/parent
            until [ -e /tmp/ready ]; do sleep 0.05; done; sleep 0.3'
        kill -9 $(cat /tmp/parent)""")
    info, stacks = read()
    if kernel.name == "5.10":
        assert info is None
        return
    assert info["flags"] == KERNEL_ONLY and not naps(stacks, "alpha")
    for comm in "alpha", "omega":
        [wait] = having(stacks, "kernel_clone", "schedule_timeout", comm=comm, flags=NO_USER)
        print(wait["names"])
        assert wait["dur_ns"] >= 40_000_000
    assert "only of uninterruptible sleeps" in kutap("info", share / "t.kutap").stdout
