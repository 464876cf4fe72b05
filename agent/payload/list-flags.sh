#!/bin/sh
# Prints the flags that a rank's engine takes, one on each line. Any other status than 0 means that there is no answer.
#
# The arguments are the engine's Python package or nothing, the words that start it, arguments that make a start
# harmless, and the command's flags, with a dot wherever it has other words. A flag of the command's is left out only if
# the engine has refused it.
# shellcheck disable=SC2086 # The last three are lists of plain words.
package=$1 engine=$2 harmless=$3 flags=$4
exec </dev/null
set -f
set -- $engine
program=$(command -v "$1") || exit
read -r first_line <"$program"

# A Python engine shows its parser, which also has the flags that its help leaves out.
if [ -n "$package" ]; then
  case ${2-}:$first_line in
    -m:*) python=$program ;;
    *:'#!'*python*) python=${first_line#??} ;;
    *) python=$(dirname "$(realpath "$program")")/python3 ;;
  esac
  $python "$SPARKD_DIR/fast-start/sparkd_flags.py" "$package" "$flags" "$@" $harmless
  status=$?
  # With these, the program is not the engine's own script.
  [ $status = 3 ] || [ $status = 127 ] || exit $status
fi

# A script that knows nothing of help might do its work a second time.
case $first_line in '#!'*) grep -q -e --help -e 'parse_args(' "$program" || exit ;; esac
help=$(nice "$@" --help 2>&1) || exit
case $help in *--help=all*) help=$(nice "$@" --help=all 2>&1) || exit ;; esac
# Lines that are indented so far only describe a flag.
listed=$(printf '%s\n' "$help" | grep -v '^ \{20\}' | grep -oE '(^|[[ ,|])--?[A-Za-z][A-Za-z0-9_-]*' | tr -d '[ ,|')
[ -n "$listed" ] || exit 1
printf '%s\n' "$listed"

# What the help does not list may be a hidden flag, a flag's beginning, or the value of the flag before it. The engine
# is given it, and then a flag that surely ends the start.
before=
for flag in $flags; do
  if [ "$flag" != . ] && ! printf '%s\n' "$listed" | grep -qxe "$flag"; then
    timeout --foreground -s KILL 30 nice "$@" $harmless $before "$flag" --sparkd-asks --sparkd-asks 2>&1 |
      grep -qiE -e "(unrecognized|unknown|invalid|unexpected) (arg|option|flag).*[ '\"]$flag([ '\"]|\$)" ||
      printf '%s\n' "$flag"
  fi
  before=${flag#.}
done
