#!/busybox sh
# SPDX-License-Identifier: MIT
# shellcheck shell=dash disable=SC2154 # /settings defines the variables
# The guest's first process: lays a scratch layer over the host's files, then becomes agent.sh.
set -e
# shellcheck source=/dev/null
. /settings

/busybox mkdir -p /bin /proc /host /scratch /new
/busybox mount -t proc proc /proc
for module in /modules/*; do
	[ ! -e "$module" ] || insmod "$module"
done

ninep=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "$ninep,ro,cache=loose" host /host
mount -t tmpfs -o mode=755 scratch /scratch

# lay HOST_PATH MOUNT_POINT
lay() {
	local layer
	layer=$(mktemp -d -p /scratch)
	mkdir -m 755 "$layer/upper" "$layer/work"
	mount -t overlay -o "lowerdir=/host$1,upperdir=$layer/upper,workdir=$layer/work" host "$2"
}
lay "$root" /new

mount_cgroups() {
	if [ "$cgroups" = v2 ]; then
		mount -t cgroup2 cgroup2 "$1"
		return
	fi
	mount -t tmpfs -o mode=755 tmpfs "$1"
	mkdir "$1/systemd"
	mount -t cgroup -o none,name=systemd cgroup "$1/systemd"
	# Newer kernels are built without v1's memory and cpuset.
	for list in cpu,cpuacct memory pids blkio cpuset devices freezer; do
		mkdir "$1/$list"
		mount -t cgroup -o "$list" cgroup "$1/$list" || rmdir "$1/$list"
	done
	ln -s cpu,cpuacct "$1/cpu"
	ln -s cpu,cpuacct "$1/cpuacct"
	if [ "$cgroups" = hybrid ]; then
		mkdir "$1/unified"
		mount -t cgroup2 cgroup2 "$1/unified"
	fi
}

mount -t sysfs sysfs /new/sys
mount -t tracefs tracefs /new/sys/kernel/tracing || true # absent under lockdown
mount_cgroups /new/sys/fs/cgroup
mount -t devtmpfs devtmpfs /new/dev
mkdir /new/dev/pts /new/dev/shm
mount -t devpts devpts /new/dev/pts
mount -t tmpfs tmpfs /new/dev/shm
mount -t tmpfs tmpfs /new/tmp
mount -t tmpfs -o mode=755 tmpfs /new/run
# Or call stacks would depend on which debug packages the host has.
[ ! -d /new/usr/lib/debug ] || mount -t tmpfs -o mode=755 tmpfs /new/usr/lib/debug
ln -s /proc/self/fd /new/dev/fd
ln -s fd/0 /new/dev/stdin
ln -s fd/1 /new/dev/stdout
ln -s fd/2 /new/dev/stderr

# Make a mount point that every user can reach, even below a private home directory.
make_reachable() {
	local path="$1"
	mkdir -p "/new$path"
	while path=${path%/*} && [ -n "$path" ]; do
		chmod a+x "/new$path"
	done
}

# First, because it may lie inside one of the host's paths below.
make_reachable "$shared"
# These would be hidden if they lie under /tmp, or if the root is not the host's.
while read -r path; do
	make_reachable "$path"
	lay "$path" "/new$path"
done </host-paths
mount -t 9p -o "$ninep" shared "/new$shared"

modules=/new/lib/modules/$release
# Hides the host's, if it has this kernel too. Deleting those over 9p would take minutes.
mkdir -p "$modules"
mount -t tmpfs -o mode=755 modules "$modules"
mkdir -p "$modules/updates" /new/run/guest
ln -s "$kernel_modules/kernel" "$modules/kernel"
ln -s "$kernel_headers" "$modules/build"
for index in "/host$module_index"/*; do
	ln -s "${index#/host}" "$modules"
done
if [ -e /kutap.ko ]; then
	cp /kutap.ko "$modules/updates"
fi

ip link set lo up
hostname guest
cp /busybox /agent.sh /new/run/guest
mount -o move /proc /new/proc
exec /busybox switch_root /new /run/guest/busybox sh /run/guest/agent.sh
