#!/bin/bash
# SPDX-License-Identifier: MIT
# Stands in for the compiler of the same name in /usr/bin. It repeats the outcome of an identical
# earlier call, failures included, and otherwise calls the compiler and keeps the outcome.
#
# Of the kernel's headers only the configuration is compared: the rest are fixed by the system.
shopt -s extglob nullglob
compiler=/usr/bin/${0##*/}
inputs=(include/generated/autoconf.[h])
outputs=()
previous=

for word; do
	case $previous:$word in
	*:-) exec "$compiler" "$@" ;;
	-o:/dev/null) ;;
	-o:* | *:-Wp,-MMD,*) outputs+=("${word#-Wp,-MMD,}") ;;
	*:-I/var/lib/dkms/*) inputs+=("${word#-I}"/{.,hooks,uapi}/*.h) ;;
	*:/*.[ch]) inputs+=("$word") ;;
	esac
	previous=$word
done

# Temporary folders have random names.
words=("${@/\/tmp\/tmp.*([[:alnum:]])/TMP}")
key=$(cat "${inputs[@]}" - <<<"${words[*]/.tmp_+([0-9])/TMP}" | md5sum)
kept=/var/cache/replay/${key%% *}

if [[ ! -e $kept.status ]]; then
	"$compiler" "$@" >"$kept.stdout" 2>"$kept.stderr"
	status=$?
	for i in "${!outputs[@]}"; do
		[[ ! -e ${outputs[i]} ]] || cp "${outputs[i]}" "$kept.$i"
	done
	echo "$status" >"$kept.status"
else
	for i in "${!outputs[@]}"; do
		[[ ! -e $kept.$i ]] || cp "$kept.$i" "${outputs[i]}"
	done
fi
[[ ! -s $kept.stdout ]] || cat "$kept.stdout"
[[ ! -s $kept.stderr ]] || cat "$kept.stderr" >&2
read -r status <"$kept.status"
exit "$status"
