# SPDX-License-Identifier: MIT
"""The guests themselves: if these fail, a pass of any other guest test means little."""

import tempfile
from pathlib import Path

import pytest

import tools.guest
from tools.guest import CHECKOUT, GuestError, Options, build_module

MODULE = """\
#include <linux/module.h>

static int __init sample_init(void)
{
    %s
    return 0;
}
module_init(sample_init);
MODULE_LICENSE("GPL");
MODULE_DESCRIPTION("A sample for testing the guests");
"""


def sample_module(directory, body):
    source = directory / "sample"
    source.mkdir(exist_ok=True)
    (source / "Kbuild").write_text("obj-m := sample.o\n")
    (source / "sample.c").write_text(MODULE % body)
    return source


def test_runs_the_kernel_that_was_asked_for(guest, kernel):
    release = guest.run("uname -r").stdout.strip()
    assert release == kernel.release
    assert release.startswith(kernel.name.split("-")[0])


def test_status_and_both_streams_come_back(guest):
    result = guest.run("seq 50000; printf 'no newline' >&2; exit 7", check=False)
    assert result.status == 7
    assert result.stdout == "".join(f"{n}\n" for n in range(1, 50001))
    assert result.stderr == "no newline"


def test_a_failing_command_fails_its_script(guest):
    with pytest.raises(GuestError, match="status 1"):
        guest.run("false; true")
    assert guest.alive


def test_a_background_process_outlives_its_script(guest):
    pid = guest.run("sleep 1000 & echo $!").stdout.strip()
    assert guest.run(f"kill {pid}").status == 0


def test_the_share_is_coherent_in_both_directions(guest, share):
    for text in ("first", "second and longer"):
        (share / "in").write_text(text)
        guest.run("cat in >out")
        assert (share / "out").read_text() == text


def test_other_writes_never_reach_the_host(guest, share):
    for stray in share.parent.parent / "stray", CHECKOUT / "stray":
        assert guest.run(f"echo scratch >{stray}; cat {stray}").stdout == "scratch\n"
        assert not stray.exists()


def test_an_ordinary_user_can_run_the_command(guest):
    assert guest.run("kutap --help >help; id -un", user="nobody").stdout == "nobody\n"


def test_there_is_only_loopback(guest):
    assert guest.run("ls /sys/class/net").stdout == "lo\n"
    assert int(guest.run("cat /sys/class/net/lo/flags").stdout, 16) & 1


def test_modprobe_finds_the_kernels_modules_and_ours(guest):
    assert guest.run("modprobe brd rd_nr=1; ls /dev/ram0; rmmod brd").stdout == "/dev/ram0\n"
    assert guest.run("modinfo -F name kutap").stdout == "kutap\n"


@pytest.mark.slow
def test_the_hosts_own_modules_are_hidden_and_not_deleted(boot, kernel, tmp_path):
    """Deleting them one by one takes minutes, if the host has the guest's kernel installed."""
    root = tmp_path / "root"
    modules = root / "lib/modules" / kernel.release
    for directory in modules, *(root / name for name in "bin dev mnt proc run sys tmp".split()):
        directory.mkdir(parents=True)
    (modules / "hosts.ko").touch()
    (root / "bin/sh").symlink_to("/run/guest/busybox")
    (root / "bin/bash").write_text('#!/bin/sh\nexec sh "$@"\n')
    (root / "bin/bash").chmod(0o755)
    assert boot(cpus=1, root=root).run(f"""
        test ! -e /lib/modules/{kernel.release}/hosts.ko
        mount -o bind / /mnt; ls /mnt/lib/modules/{kernel.release}""").stdout == "hosts.ko\n"


@pytest.mark.parallel
def test_parallel_cpus_have_a_host_thread_each(guest):
    if not guest.options.parallel:
        pytest.skip("only x86 guests run so")
    assert sum(name.startswith("CPU ") for name in guest.host_threads) == 2


def test_counted_time_does_not_depend_on_the_host(counting_guest):
    script = """
        for run in 1 2 3; do
            start=${EPOCHREALTIME/./}
            for ((i = 0; i < 2000; i++)); do :; done
            echo $((${EPOCHREALTIME/./} - start))
        done"""
    _, second, third = map(int, counting_guest.run(script).stdout.split())
    assert second > 1000
    assert third == pytest.approx(second, rel=0.01)


@pytest.mark.slow
def test_options_shape_the_guest_and_a_timeout_ends_it(boot):
    guest = boot(cpus=1, possible_cpus=3, append="guest.option=1", install_module=False)
    assert guest.run("cd /sys/devices/system/cpu; cat online possible").stdout == "0\n0-2\n"
    assert "guest.option=1" in guest.run("cat /proc/cmdline").stdout
    assert "not found" in guest.run("modprobe kutap", check=False).stderr
    with pytest.raises(GuestError, match="timed out"):
        guest.run("sleep 1000", timeout=0.5, check=False)
    assert not guest.alive


def test_a_kernel_warning_fails_a_script_that_succeeds(boot, kernel, tmp_path):
    module = build_module(kernel, sample_module(tmp_path, "WARN_ON(1);"), output=tmp_path / "out")
    guest = boot(cpus=1, module=module)
    with pytest.raises(GuestError, match="logged a kernel warning"):
        guest.run("modprobe kutap", check=False)
    assert not guest.alive


@pytest.mark.slow
def test_a_compiler_warning_fails_every_build_until_it_is_fixed(kernel, tmp_path):
    source = sample_module(tmp_path, "int unused;")
    for _ in range(2):
        with pytest.raises(GuestError, match="unused variable"):
            build_module(kernel, source, output=tmp_path / "out")
    assert build_module(kernel, sample_module(tmp_path, ""), output=tmp_path / "out").exists()
    assert sorted(path.name for path in source.iterdir()) == ["Kbuild", "sample.c"]


@pytest.mark.slow
def test_the_share_may_lie_inside_the_build(kernel, build_dir):
    with tempfile.TemporaryDirectory(dir=build_dir) as share:
        with tools.guest.boot(kernel, Path(share), Options(cpus=1)) as guest:
            guest.run("echo kept >out")
        assert Path(share, "out").read_text() == "kept\n"


@pytest.mark.slow
def test_a_copy_of_the_headers_replaces_the_originals(kernel, tmp_path):
    headers = kernel.copy_headers(tmp_path / "copy")
    [edited] = headers.parent.glob("*-common*/include/linux/module.h")
    edited.write_text(edited.read_text() + "#define ONLY_IN_THE_COPY 1\n")
    source = sample_module(tmp_path, "BUILD_BUG_ON(!ONLY_IN_THE_COPY);")
    assert build_module(kernel, source, headers=headers, output=tmp_path / "out").exists()
    with pytest.raises(GuestError, match="ONLY_IN_THE_COPY"):
        build_module(kernel, source, output=tmp_path / "out")
