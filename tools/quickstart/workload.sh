#!/bin/bash
# SPDX-License-Identifier: MIT
# A moment of varied work, to be recorded: each step looks different on a timeline.
set -e
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"

# User time, among the page faults of a large program starting.
echo 'int triangle(int n) { return n ? n + triangle(n - 1) : 0; }' >triangle.c
gcc -O2 -c triangle.c
sleep 0.05

# Three processes that wake each other through pipes.
seq 150000 | gzip -1 | md5sum >/dev/null
sleep 0.05

# One long system call that faults in fresh memory, beside a storm of short ones.
dd if=/dev/zero of=/dev/null bs=32M count=1 status=none &
dd if=/dev/zero of=/dev/null bs=1 count=20000 status=none
wait
