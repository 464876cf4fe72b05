#!/bin/bash
# The first process of every rank: it applies the mods, waits to be released, and becomes the engine.
#
# The agent supplies, in $SPARKD_DIR:
#   env       the rank's variables
#   steps     a number and a name for each mod to apply; its files are in mods/NUMBER
#   release   a pipe that brings more variables and the command, so that secrets reach no disk
#   progress  where this script says how far it is, one line at a time
# Fields end in a zero byte. A variable is "=NAME=VALUE", or "$NAME=VALUE" where the value names other variables.
# Every name here starts with sparkd_, to stay clear of the recipe's.

sparkd_progress=$SPARKD_DIR/progress
sparkd_path=$PATH

sparkd_note() { printf '%s\n' "$*" >>"$sparkd_progress"; }

# In the C locale, because bash would join a stray byte to the zero after it.
sparkd_read() { IFS='' LC_ALL=C read -r -d '' "$1"; }

# Fills $NAME, ${NAME} and ${NAME:-DEFAULT} in sparkd_value. Nothing is run.
sparkd_fill() {
  local sparkd_rest=$sparkd_value sparkd_name
  local sparkd_pattern='^([^$]*)\$(([A-Za-z_][A-Za-z0-9_]*)|\{([A-Za-z_][A-Za-z0-9_]*)(:?-([^}]*))?\})?'
  sparkd_value=
  while [[ $sparkd_rest =~ $sparkd_pattern ]]; do
    sparkd_rest=${sparkd_rest#"${BASH_REMATCH[0]}"}
    sparkd_name=${BASH_REMATCH[3]}${BASH_REMATCH[4]}
    sparkd_value+=${BASH_REMATCH[1]}
    if [[ -z $sparkd_name ]]; then
      sparkd_value+='$'
    else
      [[ -v $sparkd_name || -n ${BASH_REMATCH[5]} ]] || echo "sparkd: $1 names \$$sparkd_name, which is not set here"
      sparkd_value+=${!sparkd_name:-${BASH_REMATCH[6]}}
    fi
  done
  sparkd_value+=$sparkd_rest
}

# Literal values go first, so that the others can name them.
sparkd_export() {
  local sparkd_kind sparkd_entry sparkd_value
  for sparkd_kind in '=' '$'; do
    for sparkd_entry in "$@"; do
      [[ $sparkd_entry == "$sparkd_kind"* ]] || continue
      sparkd_entry=${sparkd_entry#"$sparkd_kind"}
      sparkd_value=${sparkd_entry#*=}
      [[ $sparkd_kind == '=' ]] || sparkd_fill "${sparkd_entry%%=*}"
      export "${sparkd_entry%%=*}=$sparkd_value"
    done
  done
}

sparkd_copy_mod() {
  local PATH=$sparkd_path
  rm -rf "$2" && mkdir -p "$2" && cp -RP "$1/." "$2" && chmod +x "$2/run.sh"
}

sparkd_run_mod() (
  export WORKSPACE_DIR=$PWD SPARKD_STEP=$2
  cd "$1" || exit
  read -r -n 2 sparkd_start <run.sh
  [[ $sparkd_start == '#!' ]] || exec "$BASH" ./run.sh
  exec ./run.sh
)

sparkd_apply_mod() {
  local sparkd_folder=${SPARKD_MODS:?}/${2:?} sparkd_mark=$1:$$:$RANDOM$RANDOM
  sparkd_note "step $1"
  echo "sparkd: applying mod $2"
  sparkd_copy_mod "$SPARKD_DIR/mods/$1" "$sparkd_folder" || exit
  sparkd_run_mod "$sparkd_folder" "$sparkd_mark" </dev/null || exit
  # A mod that left a process behind has to run again when this sandbox is restarted.
  if PATH=$sparkd_path grep -qsxzF "SPARKD_STEP=$sparkd_mark" /proc/[0-9]*/environ; then sparkd_note "resident $1"; fi
}

# Reads the pipe until a whole message has come: an agent may die in the middle of one.
sparkd_await_release() {
  local sparkd_field=
  while [[ $sparkd_field != end ]]; do
    while sparkd_read sparkd_field && [[ $sparkd_field != end ]]; do
      if [[ $sparkd_field == begin ]]; then sparkd_fields=(); else sparkd_fields+=("$sparkd_field"); fi
    done <"$SPARKD_DIR/release" || exit
  done
}

sparkd_note started
# NCCL and busy servers need far more than the usual 1024 descriptors.
ulimit -Sn 1048576 2>/dev/null || ulimit -Sn "$(ulimit -Hn)"

sparkd_fields=()
while sparkd_read sparkd_field; do sparkd_fields+=("$sparkd_field"); done <"$SPARKD_DIR/env"
sparkd_export "${sparkd_fields[@]}"

sparkd_number='' sparkd_name=''
while sparkd_read sparkd_number && sparkd_read sparkd_name; do
  sparkd_apply_mod "$sparkd_number" "$sparkd_name"
done <"$SPARKD_DIR/steps"

sparkd_note prepared
sparkd_await_release
sparkd_note released
sparkd_export "${sparkd_fields[@]:1}"
exec "$BASH" -c "${sparkd_fields[0]#:}"
