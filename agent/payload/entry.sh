#!/bin/bash
# The first process of every rank: it runs the steps, waits to be released, and becomes the engine.
#
# The agent supplies, in $SPARKD_DIR:
#   env, step-env  the rank's variables, and those that only its steps get
#   steps          for each step: its number, kind, label, time limit and text; its files are in mods/NUMBER
#   release        a pipe that brings more variables and the command, so that secrets reach no disk
#   progress       where this script says how far it is, one line at a time
#   forgiving      if it exists, a step that fails ends only the steps
#   output         a folder, if the rank is a job's
#   nccl-probe     the program that a prelude may run
# Fields end in a zero byte. In the lists of variables and on the pipe, a field's first character says what it is:
#   =NAME=VALUE        a variable
#   $NAME=VALUE        a variable whose value names others
#   :TEXT              the command
#   ?TEXT              the command for a node that has the model
#   <TEXT              a line of the prelude
#   >LIMIT LABEL:TEXT  a script to run when the message "after" comes
#
# With the argument "exec" it runs the other arguments, or a shell, beside the rank. Then sparkd_late_0 and so on hold the
# variables of the release, and sparkd_size the terminal's rows and columns. All are in the form of printf's %b.
# Every name here starts with sparkd_, to stay clear of the recipe's.

sparkd_progress=$SPARKD_DIR/progress
sparkd_path=$PATH
sparkd_first_descriptor=300
[[ ! -d $SPARKD_DIR/output ]] || export SPARKD_OUTPUT=$SPARKD_DIR/output

sparkd_note() { printf '%s\n' "$*" >>"$sparkd_progress" || exit; }

# In the C locale, because bash would join a stray byte to the zero after it.
sparkd_read() { IFS='' LC_ALL=C read -r -d '' "$1"; }

sparkd_own() { PATH=$sparkd_path "$@"; }

# Fills $NAME, ${NAME} and ${NAME:-DEFAULT} in sparkd_value. Nothing is run.
sparkd_fill() {
  local sparkd_rest=$sparkd_value sparkd_name
  # shellcheck disable=SC2016 # It is a pattern.
  local sparkd_pattern='^([^$]*)\$(([A-Za-z_][A-Za-z0-9_]*)|\{([A-Za-z_][A-Za-z0-9_]*)((:?)-([^}]*))?\})?'
  sparkd_value=
  while [[ $sparkd_rest =~ $sparkd_pattern ]]; do
    sparkd_rest=${sparkd_rest#"${BASH_REMATCH[0]}"}
    sparkd_name=${BASH_REMATCH[3]}${BASH_REMATCH[4]}
    sparkd_value+=${BASH_REMATCH[1]}
    if [[ -z $sparkd_name ]]; then
      sparkd_value+='$'
    elif [[ -n ${BASH_REMATCH[6]} ]]; then
      sparkd_value+=${!sparkd_name:-${BASH_REMATCH[7]}}
    else
      [[ -v $sparkd_name || -n ${BASH_REMATCH[5]} ]] || echo "sparkd: $1 names \$$sparkd_name, which is not set here"
      sparkd_value+=${!sparkd_name-${BASH_REMATCH[7]}}
    fi
  done
  sparkd_value+=$sparkd_rest
}

# In order: a variable comes after those that it names.
sparkd_export() {
  local sparkd_entry sparkd_name sparkd_value
  for sparkd_entry in "$@"; do
    [[ $sparkd_entry == [=$]* ]] || continue
    sparkd_name=${sparkd_entry#?}
    sparkd_name=${sparkd_name%%=*}
    sparkd_value=${sparkd_entry#?*=}
    [[ $sparkd_entry == =* ]] || sparkd_fill "$sparkd_name"
    export "$sparkd_name=$sparkd_value"
  done
}

sparkd_export_file() {
  local sparkd_field
  while sparkd_read sparkd_field; do sparkd_export "$sparkd_field"; done <"$SPARKD_DIR/$1" || exit
}

sparkd_copy() { sparkd_own mkdir -p "$2" && sparkd_own cp -RP "$1/." "$2"; }

sparkd_run_mod() {
  local sparkd_start
  sparkd_own rm -rf "$2" && sparkd_copy "$1" "$2" && cd "$2" && sparkd_own chmod +x run.sh || exit
  read -r -n 2 sparkd_start <run.sh
  [[ $sparkd_start == '#!' ]] || exec "$BASH" ./run.sh
  exec ./run.sh
}

sparkd_run_script() {
  (($1 > 0)) || exec "$BASH" -c "$2"
  exec "$(sparkd_own command -v timeout)" -k 5 "$1" "$BASH" -c "$2"
}

# Takes a step's fields.
sparkd_run_step() (
  echo "sparkd: $3"
  sparkd_export_file step-env
  export WORKSPACE_DIR=$PWD
  [[ -z $1 ]] || eval "exec $((sparkd_first_descriptor + $1))<\"\$SPARKD_DIR/steps\""
  case $2 in
    mod) sparkd_run_mod "$SPARKD_DIR/mods/$1" "${SPARKD_MODS:?}/${5:?}" ;;
    files) sparkd_copy "$SPARKD_DIR/mods/$1" "${SPARKD_MODS:?}/$5" ;;
    copy) sparkd_copy "$SPARKD_DIR/mods/$1" "$5" ;;
    *) sparkd_run_script "$4" "$5" ;;
  esac
) </dev/null

# Takes a step's number and mark. Its processes inherit a descriptor, which a daemon may close, and a variable, which
# cannot be read while a program is being loaded.
sparkd_left_a_process() {
  local sparkd_held
  for sparkd_held in /proc/[0-9]*/fd/$((sparkd_first_descriptor + $1)); do
    [[ ! $sparkd_held -ef $SPARKD_DIR/steps ]] || return 0
  done
  sparkd_own grep -qsxzF "SPARKD_STEP=$2" /proc/[0-9]*/environ
}

sparkd_run_steps() {
  local sparkd_number='' sparkd_kind='' sparkd_label='' sparkd_limit='' sparkd_text='' sparkd_mark sparkd_status
  while sparkd_read sparkd_number; do
    sparkd_read sparkd_kind && sparkd_read sparkd_label && sparkd_read sparkd_limit && sparkd_read sparkd_text || exit
    sparkd_note "step $sparkd_number"
    sparkd_mark=$sparkd_number:$$:$RANDOM$RANDOM
    SPARKD_STEP=$sparkd_mark sparkd_run_step "$sparkd_number" "$sparkd_kind" "$sparkd_label" "$sparkd_limit" "$sparkd_text" || {
      sparkd_status=$?
      [[ -e $SPARKD_DIR/forgiving ]] || exit "$sparkd_status"
      sparkd_note "forgiven $sparkd_status"
      break
    }
    # A step that left a process behind has to run again when this sandbox is restarted.
    if sparkd_left_a_process "$sparkd_number" "$sparkd_mark"; then sparkd_note "resident $sparkd_number"; fi
  done <"$SPARKD_DIR/steps" || exit
}

# Reads the pipe into sparkd_fields until a whole message has come: an agent may die in the middle of one.
sparkd_await_message() {
  local sparkd_field=
  while [[ $sparkd_field != end ]]; do
    while sparkd_read sparkd_field && [[ $sparkd_field != end ]]; do
      if [[ $sparkd_field == begin ]]; then sparkd_fields=(); else sparkd_fields+=("$sparkd_field"); fi
    done <"$SPARKD_DIR/release" || exit
  done
}

sparkd_run_after() {
  local sparkd_script sparkd_label sparkd_number=0 sparkd_status=0
  until [[ ${sparkd_fields[0]} == after ]]; do sparkd_await_message; done
  for sparkd_script in "$@"; do
    sparkd_note "after $((sparkd_number++))"
    sparkd_label=${sparkd_script#* }
    sparkd_run_step '' script "${sparkd_label%%:*}" "${sparkd_script%% *}" "${sparkd_label#*:}" || { sparkd_status=$? && break; }
  done
  sparkd_note "after-ended $sparkd_status"
}

# The Hub's token goes only to the servers in $SPARKD_HUBS.
sparkd_guard_token() {
  local sparkd_url
  [[ -n ${SPARKD_HUBS-} && ${HF_TOKEN_PATH-} != /dev/null ]] || return 0
  for sparkd_url in "${HF_ENDPOINT-}" "${MODEL_ENDPOINT-}"; do
    [[ ${sparkd_url,,} =~ ^https?://[^/?#]+ && " $SPARKD_HUBS " != *" ${BASH_REMATCH[0]} "* ]] || continue
    [[ -z ${HF_TOKEN-} ]] || echo "sparkd: HF_TOKEN is withheld, since the endpoint is neither the Hub nor the cluster's hub_mirror" >&2
    unset HF_TOKEN HUGGING_FACE_HUB_TOKEN
    export HF_TOKEN_PATH=/dev/null
  done
}

sparkd_become_engine() {
  local sparkd_field sparkd_command sparkd_prelude=() sparkd_after=() sparkd_as=()
  for sparkd_field in "${sparkd_fields[@]}"; do
    case $sparkd_field in
      :*) sparkd_command=${sparkd_field#:} ;;
      \?*) [[ -z ${SPARKD_MODEL_COMMIT-} ]] || sparkd_command=${sparkd_field#\?} ;;
      \<*) sparkd_prelude+=("${sparkd_field#<}") ;;
      \>*) sparkd_after+=("${sparkd_field#>}") ;;
    esac
  done
  sparkd_guard_token
  # Forked twice, so that the engine has no child that it did not start.
  ((${#sparkd_after[@]} == 0)) || (sparkd_run_after "${sparkd_after[@]}" &)
  ((${#sparkd_prelude[@]} == 0)) || sparkd_own mkdir -p "$SPARKD_MODS"
  if [[ -n ${SPARKD_USER-} ]]; then
    sparkd_own mkdir -p "$SPARKD_MODS" && sparkd_own chown "$SPARKD_USER" "${SPARKD_MODS%/*}" ${SPARKD_OUTPUT:+"$SPARKD_OUTPUT"} || exit
    sparkd_as=("$(sparkd_own command -v chroot)" "--userspec=$SPARKD_USER" --skip-chdir /)
    [[ $HOME != /root ]] || export HOME=/tmp
    export USER=${USER:-${SPARKD_USER%:*}}
  fi
  ((${#sparkd_prelude[@]} > 0)) || exec "${sparkd_as[@]}" "$BASH" -c "$sparkd_command"
  # shellcheck disable=SC2016 # The inner shell expands these.
  exec "${sparkd_as[@]}" "$BASH" -c "$(declare -f sparkd_guard_token)"'
    for sparkd_line in "${@:2}"; do eval "$sparkd_line" || exit; sparkd_guard_token; done; exec "$BASH" -c "$1"' \
    bash "$sparkd_command" "${sparkd_prelude[@]}"
}

sparkd_become_guest() {
  local sparkd_word sparkd_late sparkd_number=0 sparkd_words=()
  for sparkd_word in "$@"; do
    printf -v sparkd_word %b "$sparkd_word"
    sparkd_words+=("$sparkd_word")
  done
  [[ -z ${sparkd_size-} ]] || sparkd_own stty rows "${sparkd_size% *}" columns "${sparkd_size#* }"
  sparkd_export_file env >&2
  while sparkd_late=sparkd_late_$((sparkd_number++)) && [[ -v $sparkd_late ]]; do
    printf -v sparkd_word %b "${!sparkd_late}"
    sparkd_export "$sparkd_word" >&2
    unset "$sparkd_late"
  done
  unset sparkd_size
  sparkd_guard_token
  (($# > 0)) || sparkd_words=("$BASH")
  exec -- "${sparkd_words[@]}"
}

[[ ${1-} != exec ]] || sparkd_become_guest "${@:2}"
if [[ $(<"$sparkd_progress") == *started* ]]; then
  echo "sparkd: this rank was started again from outside, and cannot rejoin the others; use sparkd restart"
  exit 1
fi
sparkd_note started
# NCCL and busy servers need far more than the usual 1024 descriptors.
ulimit -Sn 1048576 2>/dev/null || ulimit -Sn "$(ulimit -Hn)"

sparkd_export_file env
sparkd_run_steps
sparkd_note prepared
sparkd_await_message
sparkd_note released
sparkd_export "${sparkd_fields[@]}"
sparkd_become_engine
