# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Completion for kutap. It asks the program, so it knows whichever release is installed.

# _kutap_values PROGRAM COMMAND OPTION VALUE_NAME
_kutap_values() {
	if [[ $4 == HOOK* ]]; then
		"$1" record --list-hooks 2>/dev/null | cut -d ' ' -f 1
	else
		# An option with choices refuses this one by listing them. With --help nothing runs.
		"$1" "$2" "$3" '????????????????' --help 2>&1 >/dev/null |
			sed -n '/choose from /{s/.*choose from //;s/,//g;p;}'
	fi
}

# _kutap_offer PREFIX TYPED WORDS
_kutap_offer() {
	mapfile -t COMPREPLY < <(compgen -P "$1" -W "$3" -- "$2")
}

_kutap() {
	local cur prev words cword split program help value i
	_init_completion -s || return
	program=${words[0]/#\~/$HOME}

	if ((cword == 1)) || [[ ${words[1]} == help ]]; then
		help=$("$program" --help 2>/dev/null | sed -n 's/^  \([a-z]*\)   *[A-Z].*/\1/p')
		((cword > 2)) || _kutap_offer '' "$cur" "$help help --help --version"
		return
	fi
	help=$("$program" help "${words[1]}" 2>/dev/null) || return

	for ((i = 2; i < cword; i++)); do
		if [[ ${words[i]} == -- && $help == *'-- COMMAND'* ]]; then
			_command_offset $((i + 1))
			return
		fi
	done

	# Each line becomes " -o --output FILE".
	help=$(sed -En 's/^  (-.)?,? +(--[a-z0-9-]+)( [^ ]+)?.*/ \1 \2\3/p' <<<"$help")
	value=$(awk -v option="$prev" '($1 == option || $2 == option) && $NF !~ /^-/ { print $NF }' \
		<<<"$help")
	if [[ $prev == -* && $value ]]; then
		case $value in
		FILE | PATH | OUT*) _filedir ;;
		DIR*) _filedir -d ;;
		*)
			_kutap_offer "${cur%"${cur##*,}"}" "${cur##*,}" \
				"$(_kutap_values "$program" "${words[1]}" "$prev" "$value")"
			;;
		esac
	elif [[ $split == true ]]; then
		return
	elif [[ $cur == -* ]]; then
		_kutap_offer '' "$cur" "$(grep -oe '--[a-z0-9-]*' <<<"$help")"
	else
		_filedir
	fi
}

complete -F _kutap kutap
