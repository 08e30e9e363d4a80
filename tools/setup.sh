# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# What quickstart, tests/run and tests/lint share. Source it from the top of the checkout.

# Debian's interpreter, which sees Debian's python3-* packages whatever else is on PATH.
python() {
	/usr/bin/python3 "$@"
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		echo "This needs root, and sudo is not installed: $*" >&2
		return 1
	fi
}

# listed_packages FILE SECTION...: print the packages under those [SECTION] headings.
listed_packages() {
	awk -v wanted=" ${*:2} " '
		/^\[/ { keep = index(wanted, " " substr($1, 2, length($1) - 2) " "); next }
		keep && /^[a-z0-9]/ { print $1 }' "$1"
}

# install_packages PACKAGE...: install those that are missing, and say so first.
install_packages() {
	local package missing=() apt=(apt-get -qq -o DPkg::Lock::Timeout=300)

	if ! command -v dpkg-query >/dev/null; then
		echo "This is not Debian; make sure that you have the equivalents of: $*" >&2
		return
	fi
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0

	echo "Installing missing Debian packages: ${missing[*]}" >&2
	# One unreachable third-party source fails the update, but need not stop the installation.
	as_root "${apt[@]}" update >&2 || true
	as_root env DEBIAN_FRONTEND=noninteractive "${apt[@]}" -o Dpkg::Use-Pty=0 \
		install --yes --no-install-recommends "${missing[@]}" </dev/null >/dev/null
}

# install_listed FILE SECTION...
install_listed() {
	local packages
	mapfile -t packages < <(listed_packages "$@" | sort -u)
	install_packages "${packages[@]}"
}

# quietly COMMAND...: show its output only if it fails.
quietly() {
	local output
	output=$("$@" 2>&1) && return
	echo "$output" >&2
	return 1
}

# meson_build DIR OPTION...: configure DIR with the options if it is new, and build it.
meson_build() {
	[[ -e $1/build.ninja ]] || quietly meson setup "$@" || return
	quietly ninja -C "$1"
}
