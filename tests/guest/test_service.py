# SPDX-License-Identifier: MIT
"""The installed unit under real systemd, which is process 1 of a namespace in the guest."""

import json
import subprocess
import tarfile

import pytest
from flight import audit, fly, labels, snapshots, tracefs_is_slow

# The boot is cut down to the unit and what it names, since the rest is the host's.
BOOT = r"""
tar xmf installed.tar -C /
units=/run/test-units; mkdir -p $units/kutap.service.d /run/no-generators
cp $prefix/lib/systemd/system/kutap{,-module}.service $units
for name in sysinit basic multi-user shutdown; do
    printf '[Unit]\nDefaultDependencies=no\n' >$units/$name.target
done
printf '[Service]\nStandardError=append:/run/kutap.log\nTimeoutSec=170\n' \
    >$units/kutap.service.d/test.conf
trap 'cat /run/kutap.log init.log $d/log >&2' EXIT
systemd-sysusers $prefix/lib/sysusers.d/kutap.conf
config=$(grep -Po -- '--config \K.*' $units/kutap.service)
mkdir -p /var/lib/prometheus/node-exporter; chown 1002 /var/lib/prometheus/node-exporter
sed -i 's/^#\(trigger = mark\|metrics\)/\1/; s/^#buffer.*/buffer = 2M/' $config

env container=test SYSTEMD_UNIT_PATH=$units SYSTEMD_GENERATOR_PATH=/run/no-generators \
    SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/run/no-generators \
    unshare --pid --fork --mount-proc /lib/systemd/systemd --unit=multi-user.target \
    >$PWD/init.log 2>&1 &
await test -S /run/systemd/private
init=$(pgrep -P $!)
inside() { nsenter -t $init -p -m "$@"; }
member() { setpriv --reuid=1001 --regid=kutap --clear-groups "$@"; }
"""


@pytest.fixture
def prefix(kernel, share, build_dir, tmp_path):
    """Packs what the service needs of an installation, since a guest copies many files slowly."""
    if kernel.arch != "amd64":
        pytest.skip("the arm64 guests' root has no systemd")
    subprocess.run(["meson", "install", "-C", build_dir, "--no-rebuild", "--quiet",
                    "--destdir", tmp_path], check=True)
    with tarfile.open(share / "installed.tar", "w") as archive:
        for pattern in ("bin/kutap", "kutap*.service", "kutap.conf"):
            for path in tmp_path.rglob(pattern):
                archive.add(path, path.relative_to(tmp_path))
        for path in tmp_path.rglob("libkutap.so.*"):
            archive.add(path, f"usr/lib/{path.name}")
        for path in tmp_path.rglob("kutap-symbols"):
            archive.add(path, f"usr/lib/kutap/{path.name}")
    return "/" + str(next(tmp_path.rglob("bin/kutap")).relative_to(tmp_path).parents[1])


@tracefs_is_slow
@pytest.mark.slow
def test_the_unit(prefix, boot, share, kutap, build_dir, source, lacked):
    guest = boot(install_module=source == "module")
    result = fly(guest, source, f"prefix={prefix}" + BOOT + """
        inside systemctl is-active --quiet kutap && exit 1
        inside systemctl start kutap
        inside systemd-analyze security --threshold 30 kutap >$d/log

        sed '/^Exec/d; /^Restart/d; s/^Type=.*/Type=oneshot/; /^\\[Install/,$d' \\
            $units/kutap.service >$units/doctor.service
        printf 'ExecStart=-%s doctor --passive\\nStandardOutput=file:/run/doctor\\n' \\
            $prefix/bin/kutap >>$units/doctor.service
        inside systemctl start doctor; grep 'call stacks runs' /run/doctor >&2

        printf '[Service]\\nType=oneshot\\nUser=nobody\\nSystemCallFilter=@system-service\\n%s' \\
            "ExecStart=$prefix/bin/kutap mark timeout" \\
            >$units/marker.service
        inside systemctl start marker
        await grep -q '^kutap_snapshots_total 1' /var/lib/prometheus/node-exporter/kutap.prom

        member kutap snapshot >&2
        member bash -ec 'echo snapshot >/run/kutap/control; read -d "" </run/kutap/ack'
        member kutap status --json
        inside systemctl restart kutap; member kutap snapshot >&2
        member sh -c 'cp /var/lib/kutap/*.kutap /dev/shm'; cp /dev/shm/*.kutap .
        setpriv --reuid=1002 cat /var/lib/kutap/trace.000001.kutap 2>/dev/null && exit 1
        setpriv --reuid=1002 cat /var/lib/prometheus/node-exporter/kutap.prom >/dev/null

        inside systemctl stop kutap; test -z "$(ls /run/kutap)"
        echo 'triger = mark:x' >>$config
        inside systemctl start kutap 2>/dev/null && exit 1
        inside systemctl is-failed --quiet kutap""", timeout=600)
    status = json.loads(result.stdout)
    assert (status["service"], status["source"], status["snapshots"]) == (True, source, 3)
    assert len(audit(build_dir, snapshots(share))) == 4
    info = kutap.json("info", share / "trace.000001.kutap")
    assert info["firing"]["uid"] == 65534 and labels(kutap, snapshots(share)[0]) == ["timeout"]
    assert "did you mean 'trigger'?" in result.stderr
    if source == "module":
        assert info["missing_hooks"] == lacked
        # Those are true here, where systemd is process 1 of a namespace.
        assert all("pid namespace" in line or "--pid=host" in line
                   for line in result.stderr.splitlines() if "warning" in line)
