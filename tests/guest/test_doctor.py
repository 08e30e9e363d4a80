# SPDX-License-Identifier: MIT
"""kutap doctor, on machines that are well and on ones that are not."""

import json

import pytest

from tools.guest.kernels import BOOKWORM

CHECKS = {"kernel", "headers", "dkms", "next_kernel", "render", "lockdown", "signature", "module",
          "versions", "permissions", "capacity", "recording", "hooks", "clock", "pmu",
          "namespaces", "cgroups", "timer", "light"}


def doctor(guest, options="", user=None):
    """The checks by name, having made sure of what holds for every report."""
    result = guest.run(f"kutap doctor --json {options}", check=False, user=user)
    report = json.loads(result.stdout)
    failures = [check for check in report["checks"] if check["status"] == "failure"]
    assert (result.status, report["ok"]) == ((1, False) if failures else (0, True))
    assert all(check["detail"] and check["fix"] for check in failures)
    checks = {check["name"]: check for check in report["checks"]}
    assert CHECKS <= set(checks)
    return checks


def failed(checks):
    return {name for name, check in checks.items() if check["status"] == "failure"}


def test_a_sound_machine_passes_with_each_default_hook(guest, has_transfer, lacked):
    checks = doctor(guest)
    assert not failed(checks)
    for name in ("headers", "module", "versions", "permissions", "recording", "clock",
                 "namespaces", "cgroups"):
        assert checks[name]["status"] == "ok", checks[name]
    for line in guest.run("kutap record --list-hooks").stdout.splitlines():
        name, default = line.split()[:2]
        if name in lacked:
            assert checks[f"hook:{name}"]["status"] == "skipped"
            assert "it needs Linux 5.19" in checks[f"hook:{name}"]["detail"]
        else:
            assert default == "off" or checks[f"hook:{name}"]["status"] == "ok"
    assert checks["light"]["status"] == ("ok" if has_transfer else "skipped")
    assert has_transfer or "transfer, because this kernel lacks" in checks["light"]["detail"]
    assert "0 failures" in guest.run("kutap doctor").stdout


def test_an_ordinary_user_is_told_to_use_sudo(guest):
    checks = doctor(guest, user="nobody")
    assert failed(checks) == {"permissions"}
    assert checks["permissions"]["fix"] == "sudo kutap doctor"
    assert checks["recording"]["status"] == "skipped"
    text = guest.run("kutap doctor", check=False, user="nobody").stdout
    assert "fix: sudo kutap doctor\n" in text
    refusal = guest.run("kutap doctor --overhead", check=False, user="nobody")
    assert (refusal.status, refusal.stdout) == (1, "") and "sudo" in refusal.stderr


@pytest.mark.slow
def test_passive_loads_nothing(guest):
    guest.run("modprobe -r kutap")
    checks = doctor(guest, "--passive")
    loaded = guest.run("test -e /sys/module/kutap", check=False).status == 0
    guest.run("modprobe kutap")
    assert not failed(checks) and not loaded
    assert checks["recording"]["status"] == "skipped"


@pytest.mark.slow
def test_the_fix_for_a_missing_device_works(guest):
    guest.run("modprobe kutap; rm /dev/kutap")
    checks = doctor(guest, "--passive")
    assert failed(checks) == {"permissions"}
    guest.run(checks["permissions"]["fix"].removeprefix("sudo "))
    assert not failed(doctor(guest, "--passive"))
    # devtmpfs removes only the nodes that it made.
    guest.run("rm /dev/kutap; modprobe -r kutap; modprobe kutap")


@pytest.mark.slow
def test_without_the_module_it_names_what_to_install(boot, kernel):
    guest = boot(install_module=False)
    checks = doctor(guest)
    assert {"dkms", "module"} <= failed(checks)
    assert checks["module"]["fix"] == "sudo apt install kutap-dkms"
    guest.run(f"rm /lib/modules/{kernel.release}/build; mkdir -p /lib/modules/99.1/kernel")
    checks = doctor(guest, "--passive")
    assert checks["headers"]["status"] == "failure"
    assert checks["module"]["fix"] == f"sudo apt install linux-headers-{kernel.release}"
    assert checks["next_kernel"]["fix"] == "sudo apt install linux-headers-99.1"


@pytest.mark.parametrize("system, tools, manager, headers, renderer", [
    ('ID="rocky"\nID_LIKE="rhel fedora"', "dnf yum zypper", "dnf",
     "'kernel-devel-uname-r = 99.1-5.2-default'", "libkutap-render"),
    ('ID="amzn"', "yum", "yum", "'kernel-devel-uname-r = 99.1-5.2-default'", "libkutap-render"),
    ('ID="sles"\nID_LIKE="suse"', "dnf zypper", "zypper", "kernel-default-devel=99.1-5.2",
     "libkutap-render"),
], ids=["rocky", "amazon", "suse"])
@pytest.mark.slow
def test_fixes_use_the_distributions_own_packages(guest, system, tools, manager, headers, renderer):
    # In overlays of a private namespace. The copy of kutap finds libkutap, but not the renderer.
    report = guest.run(f"""unshare -m bash -e <<'END'
        d=$(mktemp -d); mount -t tmpfs none $d; kutap=$(readlink -f "$(command -v kutap)")
        for folder in /etc /usr/bin /lib/modules; do
            mkdir -p $d$folder/{{upper,work}}
            mount -t overlay none $folder \\
                -o lowerdir=$folder,upperdir=$d$folder/upper,workdir=$d$folder/work
        done
        rm /etc/debian_version /etc/os-release; echo '{system}' >/etc/os-release
        for tool in rpm {tools}; do touch /usr/bin/$tool; done
        mkdir -p /lib/modules/99.1-5.2-default/kernel $d/copy/cli
        cp $kutap $d/copy/cli; ln -s "$(dirname $kutap)/../lib" $d/copy/lib
        $d/copy/cli/kutap doctor --passive --json || :
END""").stdout
    fixes = {check["name"]: check["fix"] for check in json.loads(report)["checks"]}
    assert fixes["next_kernel"] == f"sudo {manager} install {headers}"
    assert fixes["render"] == f"sudo {manager} install {renderer}"


def test_a_renderer_without_fonts_is_a_warning(guest, kernel):
    if kernel.arch != "amd64":
        pytest.skip("the cross build has no renderer")
    report = guest.run("""
        echo '<fontconfig><cachedir>/tmp</cachedir></fontconfig>' >fonts.conf
        FONTCONFIG_FILE=$PWD/fonts.conf kutap doctor --passive --json""").stdout
    [render] = [check for check in json.loads(report)["checks"] if check["name"] == "render"]
    assert (render["status"], render["fix"]) == ("warning", "sudo apt install fonts-dejavu-core")


@pytest.mark.parametrize("append", [
    "module.sig_enforce=1",
    pytest.param("lockdown=integrity", marks=pytest.mark.slow),
    pytest.param("lockdown=confidentiality", marks=pytest.mark.slow),
])
@pytest.mark.slow
def test_enforced_signatures_lead_to_key_enrolment(boot, append):
    checks = doctor(boot(append=append))
    assert {"signature", "module"} <= failed(checks)
    assert "unsigned" in checks["signature"]["detail"]
    assert checks["signature"]["fix"].endswith("sudo mokutil --import /var/lib/dkms/mok.pub")
    mode = append.partition("lockdown=")[2] or "none"
    assert checks["lockdown"]["detail"].startswith(mode)


@pytest.mark.slow
def test_a_key_that_is_not_enrolled_is_named(boot, kernel, guest, share):
    if kernel.series.suites != BOOKWORM or kernel.arch != "amd64":
        pytest.skip("this kernel's sign-file does not run on the host's libraries")
    guest.run(f"""
        cp "$(modinfo -n kutap)" kutap.ko
        openssl req -new -x509 -nodes -subj /CN=unenrolled -keyout /tmp/key -out /tmp/certificate
        {kernel.headers}/scripts/sign-file sha256 /tmp/key /tmp/certificate kutap.ko""")
    signature = doctor(boot(append="module.sig_enforce=1", module=share / "kutap.ko"))["signature"]
    assert signature["status"] == "failure" and "'unenrolled'" in signature["detail"]
    assert signature["fix"] == "sudo mokutil --import /var/lib/dkms/mok.pub"


@pytest.mark.slow
def test_a_counter_that_the_kernel_distrusts_is_a_warning(boot, kernel):
    if kernel.arch != "amd64":
        pytest.skip("only x86 has a counter that may be distrusted")
    assert doctor(boot(append="tsc=unstable"))["clock"]["status"] == "warning"


def test_overhead_is_that_of_the_probes(counting_guest, has_transfer):
    cost = json.loads(counting_guest.run("kutap doctor --overhead --json").stdout)
    assert cost["source"] == "module"
    for name in ("syscall", "pipe_round_trip", "fault"):
        row = cost[name]
        assert row["added_ns"] == pytest.approx(row["traced_ns"] - row["untraced_ns"])
        # Here a nanosecond is an instruction, and even empty probes take more than this.
        assert 50 < row["added_ns"] < 2 * row["untraced_ns"]
    assert cost["pipe_round_trip"]["added_ns"] > 4 * cost["syscall"]["added_ns"]
    light = cost["light"]
    assert light["records_syscalls"] != has_transfer
    assert (abs(light["syscall"]["added_ns"]) < 5) == has_transfer
    assert abs(light["fault"]["added_ns"]) < 15
    assert 50 < light["pipe_round_trip"]["added_ns"]


@pytest.mark.slow
def test_an_emulated_clock_is_pointed_out_and_the_fix_works(guest, kernel):
    if kernel.arch != "amd64":
        pytest.skip("arm64 has one clock")
    guest.run("echo acpi_pm >/sys/devices/system/clocksource/clocksource0/current_clocksource")
    timer = doctor(guest, "--passive")["timer"]
    guest.run(timer["fix"].replace("sudo ", ""))
    assert timer["status"] == "warning" and "the hypervisor emulates" in timer["detail"]
    assert "reading tsc" in doctor(guest, "--passive")["timer"]["detail"]
