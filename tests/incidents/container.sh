#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: container.sh [BWRAP_OPTION...] -- COMMAND...
#
# For guests. Runs the command as a privileged container would: in its own cgroup, root file system
# and namespaces, except that for pids. It shares /tmp, /dev, /usr and kutap's build directory.
set -eu

options=()
while [[ $1 != -- ]]; do
	options+=("$1")
	shift
done
shift

mounts='mount -t sysfs sysfs /sys; mount -t tracefs tracefs /sys/kernel/tracing; cd /sys/fs/cgroup'
if [[ -e /sys/fs/cgroup/cgroup.procs ]]; then
	hierarchies=(.)
	mounts+='; mount -t cgroup2 cgroup2 .'
else
	hierarchies=("cpu,cpuacct" pids)
	mounts+='; mount -t tmpfs tmpfs .; cd /sys/fs/cgroup; mkdir cpu pids'
	mounts+='; mount -t cgroup -o cpu,cpuacct cgroup cpu; mount -t cgroup -o pids cgroup pids'
fi
for hierarchy in "${hierarchies[@]}"; do
	mkdir -p "/sys/fs/cgroup/$hierarchy/tools/recorder"
	echo $$ >"/sys/fs/cgroup/$hierarchy/tools/recorder/cgroup.procs"
done

modprobe -q kutap || true
build=$(realpath "$(dirname "$(type -P kutap)")/..")
exec bwrap --unshare-cgroup --unshare-net --unshare-ipc --unshare-uts --hostname box \
	--ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 \
	--bind /tmp /tmp --ro-bind "$build" "$build" --dev-bind /dev /dev --proc /proc \
	--dir /sys --dir /run --cap-add ALL "${options[@]}" \
	sh -ec "$mounts"'; cd /tmp; exec "$@"' sh "$@"
