#!/bin/sh
# SPDX-License-Identifier: MIT
# Usage: dkms-build [KERNEL_RELEASE]
#
# Has DKMS build and install the module for one kernel, or for each that has headers. A kernel for
# which that fails is skipped, so that this can be a hook of the package manager.
set -u
exec >&2 # a kernel's maintainer scripts keep standard output for debconf

module=kutap/@VERSION@
source=@DKMS_SOURCE@

build() {
	if [ ! -e "/lib/modules/$1/build/Makefile" ]; then
		echo "kutap: skipping Linux $1 until its headers are installed."
	elif ! dkms install "$module" -k "$1"; then
		echo "kutap: skipping Linux $1, for which the module does not build."
		echo "kutap: on that kernel it records through tracefs; 'kutap doctor' says more."
	fi
}

[ -n "$(dkms status "$module")" ] || dkms add "$source" || exit 0
[ ! -e /etc/dkms/no-autoinstall ] || exit 0

if [ $# -gt 0 ]; then
	build "$1"
	exit 0
fi
for modules in /lib/modules/*; do
	release=${modules##*/}
	if [ -e "$modules/build" ] || [ "$release" = "$(uname -r)" ]; then
		build "$release"
	fi
done
