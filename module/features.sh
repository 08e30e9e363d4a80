#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# Usage: features.sh SOURCE_DIR SYMVERS OUTPUT COMPILER [FLAG...]
#
# Finds what this kernel offers by compiling, since backports defeat version numbers. All trials
# share one compilation, which is repeated without those that failed until it is clean.
set -eu
export LC_ALL=C

source=$1 symvers=$2 output=$3
shift 3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

tracepoints=$(sed -n 's/.*KUTAP_PROBE(\([a-z0-9_]*\),.*/\1/p
	s/.*VECTOR_PROBES(\([a-z0-9_]*\)),.*/\1_entry \1_exit/p' "$source"/hooks/*.c |
	tr ' ' '\n' | sort -u)

# Each header of tracepoints that exists becomes a feature, named after its path.
sed -n 's/^#include <\(.*trace\/.*\)>$/\1/p' "$source/tracepoints.h" "$source/features.c" |
	awk '{ name = toupper($1); gsub(/[^A-Z]/, "_", name)
	       printf "#if __has_include(<%s>)\nKUTAP_HAVE_%s\n#endif\n", $1, name }' >"$work/headers.c"
"$@" -E "$work/headers.c" >"$work/headers.i"
sed -n 's/^KUTAP_HAVE_.*/#define & 1/p' "$work/headers.i" >"$work/headers.h"

# A feature may list exported symbols that it needs, which compiling cannot check.
sed -n 's|^/\* FEATURE \(.*\) \*/$|\1|p' "$source/features.c" >"$work/features"
while read -r feature symbols; do
	for symbol in $symbols; do
		[ ! -s "$symvers" ] || grep -qw "$symbol" "$symvers" || continue 2
	done
	echo "$feature"
done <"$work/features" >"$work/wanted"
echo "$tracepoints" >>"$work/wanted"

# compile LIST COMPILER...: try the listed features. Each gets a file name of its own in messages.
compile() {
	awk 'NR == FNR { wanted[$1] = 1; next }
	     FNR == 1 { keep = 1 }
	     /^\/\* FEATURE / { keep = $3 in wanted; print "#line 1 \"trial-" $3 "\"" }
	     keep { print }
	     END {
		for (name in wanted)
			if (name ~ /^[a-z]/)
				printf "#line 1 \"trial-%s\"\nvoid *trial_%s = %s%s;\n",
				       name, name, "check_trace_callback_type_", name
	     }' "$1" "$source/features.c" >"$work/trial.c"
	shift
	"$@" -include "$work/headers.h" -fsyntax-only -Wno-error -Werror=implicit-function-declaration \
		-Werror=incompatible-pointer-types "$work/trial.c" >"$work/log" 2>&1
}

until compile "$work/wanted" "$@"; do
	sed -n 's/^trial-\([A-Za-z0-9_]*\):.* error: .*/\1/p' "$work/log" >"$work/failed"
	if [ ! -s "$work/failed" ]; then
		# The message points into a header, so it takes one compilation each to tell.
		echo NOTHING >"$work/one"
		if ! compile "$work/one" "$@"; then
			echo "kutap: this compiler cannot read this kernel's headers:" >&2
			cat "$work/log" >&2
			exit 1
		fi
		while read -r name; do
			echo "$name" >"$work/one"
			compile "$work/one" "$@" || echo "$name"
		done <"$work/wanted" >"$work/failed"
		[ -s "$work/failed" ] || break
	fi
	{ echo NOTHING && grep -vxFf "$work/failed" "$work/wanted"; } >"$work/rest"
	mv "$work/rest" "$work/wanted"
done

{
	echo "/* Written by features.sh. */"
	cat "$work/headers.h"
	while read -r feature _; do
		! grep -qx "$feature" "$work/wanted" || echo "#define KUTAP_HAVE_$feature 1"
	done <"$work/features"
	for name in $tracepoints; do
		grep -qx "$name" "$work/wanted" ||
			echo "#define check_trace_callback_type_$name kutap_no_such_tracepoint"
	done
} >"$output"
