# SPDX-License-Identifier: MIT
# shellcheck shell=dash
# Runs the host's jobs, one at a time, over a virtio port.
#
#   host:   "JOB LENGTH\n", then a shell script of that many bytes
#   guest:  "STATUS OUT_LENGTH ERR_LENGTH\n", then standard output and standard error
#
# Output goes to memory first, so a job neither waits for the host nor is held open by a
# process that it leaves in the background.

cd /run/guest || exit
until port=$(ls /dev/vport*p1 2>/dev/null); do
	sleep 0.05
done
exec 3<>"$port"
echo ready >&3

while read -r job length <&3; do
	head -c "$length" <&3 >"$job.sh"
	setsid /run/guest/busybox sh "$job.sh" </dev/null >"$job.out" 2>"$job.err" 3>&-
	status=$?
	# Once this reaches the console, so has all that the kernel said during the job.
	echo "<4>guest job $job ended" >/dev/kmsg
	# Copies, because a background process may still be writing.
	cp "$job.out" out
	cp "$job.err" err
	echo "$status $(stat -c %s out) $(stat -c %s err)" >&3
	cat out err >&3
	rm "$job.sh" "$job.out" "$job.err" out err
done
