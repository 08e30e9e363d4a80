#compdef kutap
# SPDX-License-Identifier: MIT
# Completion for kutap. It asks the program, so it knows whichever release is installed.

local program=${~words[1]} command=$words[2] help line text action MATCH MBEGIN MEND
local -a specs match mbegin mend

# _kutap_values OPTION VALUE_NAME
_kutap_values() {
  local option=$@[-2] name=$@[-1] refusal expl
  local -a choices

  if [[ $name == HOOK* ]]; then
    choices=(${${(f)"$($program record --list-hooks 2>/dev/null)"}%% *})
  else
    # An option with choices refuses this one by listing them. With --help nothing runs.
    refusal=$($program $command $option '????????????????' --help 2>&1 >/dev/null)
    refusal=${refusal%%$'\n'*}
    [[ $refusal == *'choose from '* ]] && choices=(${(s:, :)${refusal##*choose from }})
  fi
  compset -P '*,'
  _wanted values expl ${(L)name} compadd -a choices
}

if (( CURRENT == 2 )) || [[ $command == help ]]; then
  for line in ${(f)"$($program --help 2>/dev/null)"}; do
    [[ $line =~ '^  ([a-z]+)  +([A-Z].*)' ]] && specs+=("$match[1]:$match[2]")
  done
  specs+=('help:Describe a command' '--help:Show the help' '--version:Show the version')
  _describe command specs
  return
fi

help=$($program help $command 2>/dev/null) || return
# Join each wrapped description to its option's line.
for line in ${(f)${help//$'\n'"          " #/  }}; do
  [[ $line =~ '^  (-.)?,? +(--[a-z0-9-]+)( [^ ]+)?  +(.*)' ]] || continue
  local short=$match[1] long=$match[2] value=${match[3]# }
  text="[${${match[4]//  / }//(#m)[][:\\]/\\$MATCH}]"
  case $value in
    '') action= ;;
    FILE|PATH|OUT*) action=:file:_files ;;
    DIR*) action=':directory:_files -/' ;;
    *) action=":${value//:/\\:}: _kutap_values $long ${(q)${value%%[^A-Z]*}:-VALUE}" ;;
  esac
  specs+=("*$long${value:+=}$text$action")
  [[ -z $short ]] || specs+=("*$short${value:++}$text$action")
done

shift words
(( CURRENT-- ))
if [[ $help == *'-- COMMAND'* ]]; then
  _arguments -s -S $specs '*:::command:_normal'
else
  _arguments -s -S $specs '*:trace:_files'
fi
