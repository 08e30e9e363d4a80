# SPDX-License-Identifier: MIT
"""The Debian packages, from dpkg-buildpackage to purging them in a guest with a clean system."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tools.guest import CHECKOUT, Guest, Options
from tools.guest.debian import debian_system
from tools.guest.host import call

pytestmark = pytest.mark.slow

PACKAGES = {"kutap", "kutap-dkms", "libkutap1", "libkutap-render1", "libkutap-dev"}
APT = "DEBIAN_FRONTEND=noninteractive apt-get --yes -o Dpkg::Use-Pty=0"
STEP_TIMEOUT_S = 1800
NEXT_VERSION = "99.0.0"


@pytest.fixture(scope="module")
def debs(kernel, share_root):
    """The packages of the working tree, by name."""
    if kernel.name != "6.1":
        pytest.skip("the packages are tested once, with Debian 12's own kernel")
    source = share_root / "packages/kutap"
    for name in call("git", "ls-files", "-co", "--exclude-standard", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, source / name)
    call("env", f"PATH={os.defpath}", "dpkg-buildpackage", "--no-sign", cwd=source)
    return {path.name.split("_")[0]: path for path in source.parent.glob("*.deb")
            if "dbgsym" not in path.name}


def test_lintian_finds_no_error(debs):
    assert set(debs) == PACKAGES
    call("lintian", "--allow-root", "--fail-on", "error", *debs["kutap"].parent.glob("*.changes"))


def test_a_host_that_only_records_gets_neither_cairo_nor_fonts(debs, tmp_path):
    (tmp_path / "status").touch()
    plan = call("apt-get", "--simulate", "--no-install-recommends",
                "-o", f"Dir::State::status={tmp_path}/status", "-o", "Dir::Cache::pkgcache=",
                "install", debs["kutap"], debs["libkutap1"], debs["kutap-dkms"])
    installed = re.findall(r"^Inst (\S+)", plan, re.M)
    assert {"kutap", "dkms", "libzstd1"} <= set(installed)
    assert not [name for name in installed if re.search("cairo|pango|font", name)]
    assert "render" not in call("dpkg-deb", "--field", debs["kutap"], "Recommends")


def test_only_the_helper_holds_libiberty_and_its_package_names_the_source(debs, tmp_path):
    for deb in debs.values():
        call("dpkg-deb", "--extract", deb, tmp_path)
    # A string of the C++ demangler.
    holders = call("grep", "-rlF", "construction vtable for ", tmp_path).split()
    assert [Path(name).name for name in holders] == ["kutap-symbols"]
    assert "/kutap/kutap-symbols\n" in call("dpkg-deb", "--contents", debs["libkutap1"])
    assert re.fullmatch(r"libiberty \(= \d\S+\)\n",
                        call("dpkg-deb", "--field", debs["libkutap1"], "Built-Using"))


def test_no_script_starts_or_restarts_the_flight_recorder(debs, tmp_path):
    call("dpkg-deb", "--control", debs["kutap"], tmp_path / "control")
    scripts = "".join(path.read_text() for path in tmp_path.glob("control/p*"))
    assert re.findall(r"deb-systemd-invoke (\S+)", scripts) == ["stop"]
    assert "/etc/kutap/kutap.conf" not in call("dpkg-deb", "--contents", debs["kutap"])


def module_source(deb, tree):
    call("dpkg-deb", "--raw-extract", deb, tree)
    return next(tree.glob("usr/src/kutap-*"))


def repack_as_next_version(tree, source, version):
    for path in (source / "dkms.conf", source / "version.h", tree / "DEBIAN/control",
                 tree / "usr/libexec/kutap/dkms-build"):
        path.write_text(path.read_text().replace(version, NEXT_VERSION))
    (tree / "DEBIAN/md5sums").unlink()
    call("dpkg-deb", "--root-owner-group", "--build",
         source.rename(source.with_name(f"kutap-{NEXT_VERSION}")).parents[2], f"{tree}.deb")
    return Path(f"{tree}.deb")


class Host:
    """A guest with nothing of the checkout on its PATH."""

    def __init__(self, guest):
        self.guest = guest

    def run(self, script):
        result = self.guest.run(script, timeout=STEP_TIMEOUT_S)
        print(script, result.stdout, result.stderr, sep="\n")
        return result.stdout + result.stderr

    def doctor(self):
        checks = json.loads(self.guest.run("kutap doctor --json", check=False).stdout)["checks"]
        return {check["name"]: check for check in checks}

    def module_version(self, release):
        return self.run(f"modinfo -k {release} -F version kutap").strip()


def assert_user_code_is_named(kutap, trace):
    """Which takes the installed kutap-symbols."""
    stacks = trace.with_suffix(".folded")
    kutap("export", trace, "--format", "folded", "--kind", "wait", "--comm", "sleep", "-o", stacks)
    assert re.search(r";(__)?clock_nanosleep;", stacks.read_text())


def install_record_and_render(host, debs, kutap):
    host.run(f"{APT} install {debs['kutap']} {debs['libkutap1']} {debs['kutap-dkms']}")
    host.run("grep -x 'light = yes' /etc/kutap/kutap.conf; sed -i /^light/d /etc/kutap/kutap.conf")
    host.run("kutap record -o first.kutap -- sleep 0.3")
    assert kutap.json("info", host.guest.cwd / "first.kutap")["source"] == "module"
    assert_user_code_is_named(kutap, host.guest.cwd / "first.kutap")
    assert "libkutap-render1" in host.run("! kutap render first.kutap -o first.png")
    host.run(f"{APT} install {debs['libkutap-render1']}; kutap render first.kutap -o first.png")
    assert (host.guest.cwd / "first.png").read_bytes().startswith(b"\x89PNG")
    assert "DKMS module signing key" in host.run("modinfo -F signer kutap")
    checks = host.doctor()
    assert not [check for check in checks.values() if check["status"] in ("warning", "failure")]
    assert checks["dkms"]["status"] == checks["render"]["status"] == "ok"


def upgrade_during_a_recording(host, debs, next_dkms, kutap):
    host.run("""
        (kutap record --without syscall,fault,mark -o /tmp/upgrade.kutap -- sh -c \
            'touch /tmp/started; until [ -e /tmp/upgraded ]; do sleep 1; done'
         echo $? >/tmp/status) >/tmp/recorder.log 2>&1 &
        until [ -e /tmp/started ]; do sleep 0.2; done""")
    host.run(f"{APT} install --reinstall {next_dkms} {debs['kutap']} {debs['libkutap1']}")
    assert host.module_version(host.guest.kernel.release) == NEXT_VERSION
    assert host.run("sed -n /^light/p /etc/kutap/kutap.conf") == ""
    assert "modprobe -r" in host.doctor()["versions"]["fix"]
    assert host.run("""
        test ! -e /tmp/status
        touch /tmp/upgraded
        until [ -s /tmp/status ]; do sleep 0.2; done
        cp /tmp/upgrade.kutap .; chmod a+r upgrade.kutap; cat /tmp/status""") == "0\n"
    info = kutap.json("info", host.guest.cwd / "upgrade.kutap")
    assert (info["complete"], info["lost_events"], info["source"]) == (True, 0, "module")
    host.run("modprobe -r kutap; kutap record --source module -o /tmp/next.kutap -- true")
    assert host.run("cat /sys/module/kutap/version").strip() == NEXT_VERSION


def install_a_second_kernel(host, release):
    host.run(f"{APT} install /var/cache/second/linux-image-*.deb")
    assert host.doctor()["next_kernel"]["fix"] == f"sudo apt install linux-headers-{release}"
    host.run(f"{APT} install /var/cache/second/linux-headers-*.deb")
    assert host.module_version(release) == NEXT_VERSION
    assert host.doctor()["next_kernel"]["status"] == "ok"


def meet_a_kernel_that_cannot_build(host, release):
    host.run(f"""
        dkms remove kutap/{NEXT_VERSION} -k {release}
        sed -i '1i #error a kernel from the future' \
            /usr/src/linux-headers-{release}/include/generated/autoconf.h""")
    skipped = f"kutap: skipping Linux {release}, for which the module does not build"
    assert skipped in host.run(f"{APT} install --reinstall /var/cache/second/linux-image-*.deb")
    assert skipped in host.run("/var/lib/dpkg/info/kutap-dkms.postinst configure")
    assert host.run("dpkg --audit") == ""
    assert host.module_version(host.guest.kernel.release) == NEXT_VERSION


def purge(host):
    host.run(f"{APT} purge kutap kutap-dkms libkutap1 libkutap-render1")
    assert host.run(f"""
        find /boot /dev /etc /sys/module /usr /var \
            -path {CHECKOUT} -prune -o -iname '*kutap*' -print
        grep -l kutap /lib/modules/*/modules.dep /var/lib/dpkg/status || true
        dkms status""") == ""


def test_the_life_of_an_installation(debs, kernel, share, share_root, kutap):
    system = debian_system(kernel)
    source = module_source(debs["kutap-dkms"], share / "next")
    version = source.name.removeprefix("kutap-")
    system.precompile(source, version, kernel.release)
    next_dkms = repack_as_next_version(share / "next", source, version)
    for release in (kernel.release, system.second_release):
        system.precompile(source.with_name(f"kutap-{NEXT_VERSION}"), NEXT_VERSION, release)

    with Guest(kernel, share_root, Options(root=system.root, memory_mib=3072)) as guest:
        guest.cwd = share
        host = Host(guest)
        # The harness links in its own headers, and thousands of modules that depmod would read.
        host.run(f"""
            cd /lib/modules/{kernel.release}
            rm kernel modules.dep*
            ln -sfn /usr/src/linux-headers-{kernel.release} build""")
        install_record_and_render(host, debs, kutap)
        upgrade_during_a_recording(host, debs, next_dkms, kutap)
        install_a_second_kernel(host, system.second_release)
        meet_a_kernel_that_cannot_build(host, system.second_release)
        purge(host)
