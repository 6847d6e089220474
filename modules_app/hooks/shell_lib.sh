# shellcheck shell=bash
# The library that shell hooks source: /shell_lib.sh in the image, "$SHELL_LIB" anywhere. See docs/reference/shell-library.md.
# It needs bash 4.4 and jq 1.6. Names that begin with `_shell_lib` are private.

if declare -F _shell_lib::traceback > /dev/null; then
  return 0
fi

set -o errexit -o errtrace -o nounset -o pipefail
shopt -s inherit_errexit failglob

# Two lines at most, since a failed run is summed up by its last few, and the command's own message belongs there.
function _shell_lib::traceback() {
  local code=$1 command=${2%%$'\n'*} frame calls=""
  # In hook::run, the handler's subshell has said it already.
  [[ $- == *e* && ${FUNCNAME[1]:-} != hook::run ]] || return 0
  for ((frame = 1; frame < ${#FUNCNAME[@]}; frame++)); do
    if [[ ${BASH_SOURCE[frame]} != "${BASH_SOURCE[0]}" ]]; then
      calls+="${calls:+, from }${BASH_SOURCE[frame]##*/}:${BASH_LINENO[frame - 1]} in ${FUNCNAME[frame]}"
    fi
  done
  if [[ ${FUNCNAME[1]:-} == _shell_lib::handle ]]; then
    command=$_shell_lib_handler
  elif [[ ${BASH_SOURCE[1]:-} == "${BASH_SOURCE[0]}" ]]; then
    for ((frame = 1; frame + 1 < ${#FUNCNAME[@]}; frame++)); do
      [[ ${BASH_SOURCE[frame + 1]} == "${BASH_SOURCE[0]}" ]] || break
    done
    command=${FUNCNAME[frame]}
  fi
  printf 'Traceback: %s\nError: `%s` exited with code %d\n' "${calls:-$0}" "$command" "$code" >&2
}
trap '_shell_lib::traceback "$?" "$BASH_COMMAND"' ERR

# Handlers

# A line for each item: its binding, then its handlers in the order they are tried.
_shell_lib_handlers='
  .[] | (.binding // "") as $b | "__on_kubernetes::\($b)" as $k
  | [ $b,
      if .type == null and $b == "onStartup" then "__on_startup"
      elif .type == "Synchronization" then "\($k)::synchronization", $k
      elif .type == "Event" and .watchEvent == "Deleted" then "\($k)::deleted", $k
      elif .type == "Event" then "\($k)::\(.watchEvent | ascii_downcase)", "\($k)::added_or_modified", $k
      elif .type == "Group" then "__on_group::\(.groupName)"
      elif .type == "Schedule" then "__on_schedule::\($b)"
      elif .type == "Validating" then "__on_validating::\($b)"
      elif .type == "Mutating" then "__on_mutating::\($b)"
      elif .type == "Conversion" then
        "__on_conversion::\($b)::\("\(.fromVersion)::\(.toVersion)" | split("/") | join("."))", "__on_conversion::\($b)"
      else empty end,
      "__main__" ]
  | join("\u001f")'

function hook::run() {
  if [[ ${1:-} == --config ]]; then
    _shell_lib::handle __config__
    exit 0
  fi
  # A handler sees these variables, so they keep clear of any name that it might use.
  local _shell_lib_lines _shell_lib_index _shell_lib_items=() _shell_lib_item=()
  _shell_lib_lines=$(context::global::jq -r "$_shell_lib_handlers")
  [[ -z $_shell_lib_lines ]] || mapfile -t _shell_lib_items <<< "$_shell_lib_lines"
  for _shell_lib_index in "${!_shell_lib_items[@]}"; do
    IFS=$'\x1f' read -r -a _shell_lib_item <<< "${_shell_lib_items[_shell_lib_index]}"
    export BINDING_CONTEXT_CURRENT_INDEX=$_shell_lib_index BINDING_CONTEXT_CURRENT_BINDING=${_shell_lib_item[0]}
    (_shell_lib::handle "${_shell_lib_item[@]:1}") # never inside a condition, where bash ignores errexit
  done
}

function _shell_lib::handle() {
  local _shell_lib_handler
  for _shell_lib_handler; do
    if declare -F -- "$_shell_lib_handler" > /dev/null; then
      "$_shell_lib_handler"
      return
    fi
  done
  echo "Error: the hook defines none of these functions: $*" >&2
  exit 1
}

# Paths

# `resolve` turns a dotted path into a jq path. A number indexes a list, and is a key anywhere else.
_shell_lib_paths='
  def parts: [scan("\"([^\"]*)\"|\u0027([^\u0027]*)\u0027|\\[([0-9]+)\\]|([^.\\[]+)") | map(values)[0]];
  def at($keys): [try getpath($keys) catch null][0];
  def resolve($path): . as $root | reduce ($path | parts[]) as $part ([]; . as $keys
    | . + [if ($root | at($keys) | type) == "array" and ($part | test("^[0-9]+$"))
           then $part | tonumber else $part end]);
  def holds($keys): $keys == [] or (at($keys[:-1]) | [try has($keys[-1]) catch false][0]);
  def pointer: map("/" + (tostring | gsub("~"; "~0") | gsub("/"; "~1"))) | join("");
  def fail($message): "Error: \($message)\n" | halt_error(1);
'

# STORE PATH FILTER [JQ_ARGUMENT...]: the filter gets the whole document, with the path in $keys.
function _shell_lib::query() {
  local store=$1 path=$2 filter="$_shell_lib_paths resolve(\$path) as \$keys | $3"
  shift 3
  case $store in
    context) jq "$@" --arg path "$path" ".[${BINDING_CONTEXT_CURRENT_INDEX:-0}] | $filter" "$BINDING_CONTEXT_PATH" ;;
    values) jq "$@" --arg path "$path" "$filter" "$VALUES_PATH" ;;
    config) jq "$@" --arg path "$path" "$filter" "$CONFIG_VALUES_PATH" ;;
  esac
}

# ACTION STORE [--config] [--required] ARGUMENT...
function _shell_lib::act() {
  local action=$1 store=$2 required=false
  shift 2
  while true; do
    case $store,$action,${1:-} in
      values,*,--config) store=config ;;
      *,get,--required) required=true ;;
      *) break ;;
    esac
    shift
  done
  case $action in
    get)
      _shell_lib::query "$store" "${1:-}" \
        'if $required and (holds($keys) | not) then fail("\($path) is required") else at($keys) end' \
        -r --argjson required "$required"
      ;;
    has) _shell_lib::test "$store" "${1:-}" 'holds($keys)' ;;
    true | false | null) _shell_lib::test "$store" "${1:-}" "at(\$keys) == $action" ;;
    array_has)
      _shell_lib::test "$store" "${1:?a path is needed}" \
        'any(at($keys) | arrays | .[]; tostring == $item)' --arg item "${2?an item is needed}"
      ;;
    first) _shell_lib::first "$store" "$@" ;;
    set) _shell_lib::edit "$store" "${1:?a path is needed}" "$_shell_lib_set" "${2?a value is needed}" ;;
    unset) _shell_lib::edit "$store" "${1:?a path is needed}" "$_shell_lib_unset" "" ;;
    jq) if [[ $store == config ]]; then jq "$@" < "$CONFIG_VALUES_PATH"; else jq "$@" < "$VALUES_PATH"; fi ;;
  esac
}

function _shell_lib::test() {
  local answer
  # A file that cannot be read must not pass for "no".
  answer=$(_shell_lib::query "$@") || exit
  [[ $answer == true ]]
}

function _shell_lib::first() {
  local store=$1 path
  shift
  for path; do
    if _shell_lib::test "$store" "$path" 'holds($keys)'; then
      _shell_lib::query "$store" "$path" 'at($keys)' -r
      return
    fi
  done
  return 1
}

# Edits. Each filter prints a patch operation and the new document, or nothing.

# jq also reads `007`, `.5` and `nan` as numbers, which JSON does not.
_shell_lib_set='
  ( $text | [try fromjson catch $text][0]
    | if (type == "number" or type == "null")
        and ($text | test("^\\s*(null|-?(0|[1-9][0-9]*)(\\.[0-9]+)?([eE][-+]?[0-9]+)?)\\s*$") | not)
      then $text else . end
  ) as $value
  | (first(range(1; $keys | length) as $n | select(at($keys[:$n]) == null) | $keys[:$n]) // $keys) as $target
  | (at($target[:-1]) | type) as $parent
  | if $parent == "object" or ($parent == "array" and holds($target)) then
      setpath($keys; $value)
      | {op: (if $parent == "array" then "replace" else "add" end), path: ($target | pointer), value: at($target)}, .
    else fail("cannot set \($path): \($target[:-1] | pointer) is neither a mapping nor a list with that item") end'
_shell_lib_unset='select(holds($keys)) | {op: "remove", path: ($keys | pointer)}, delpaths([$keys])'

function _shell_lib::edit() {
  local store=$1 result file patch
  if [[ $store == config ]]; then
    file=$CONFIG_VALUES_PATH patch=$CONFIG_VALUES_JSON_PATCH_PATH
  else
    file=$VALUES_PATH patch=$VALUES_JSON_PATCH_PATH
  fi
  # Through a pipe, since a value may be secret, or too long for a command line.
  result=$(printf %s "$4" | _shell_lib::query "$store" "$2" "$3" -c --rawfile text /dev/stdin) || return
  if [[ -n $result ]]; then
    {
      IFS= read -r result
      printf '%s\n' "$result" >> "$patch"
      cat > "$file"
    } <<< "$result"
  fi
}

# The binding context

function context::global::jq() { jq "$@" < "$BINDING_CONTEXT_PATH"; }
function context::jq() {
  local item
  # Not a pipe: with pipefail, a filter that reads no input would fail it.
  item=$(context::global::jq -c ".[${BINDING_CONTEXT_CURRENT_INDEX:-0}]") || return
  jq "$@" <<< "$item"
}
function context::get() { _shell_lib::act get context "$@"; }
function context::has() { _shell_lib::act has context "$@"; }
function context::is_true() { _shell_lib::act true context "$@"; }
function context::is_false() { _shell_lib::act false context "$@"; }
function context::is_null() { _shell_lib::act null context "$@"; }

# Values

function values::jq() { _shell_lib::act jq values "$@"; }
function values::get() { _shell_lib::act get values "$@"; }
function values::get_first_defined() { _shell_lib::act first values "$@"; }
function values::has() { _shell_lib::act has values "$@"; }
function values::is_true() { _shell_lib::act true values "$@"; }
function values::is_false() { _shell_lib::act false values "$@"; }
function values::array_has() { _shell_lib::act array_has values "$@"; }
function values::set() { _shell_lib::act set values "$@"; }
function values::unset() { _shell_lib::act unset values "$@"; }

# Last, so that an image's own files can replace any function above.
shopt -u failglob
_shell_lib_frameworks=("${SHELL_LIB_FRAMEWORKS_DIR:-/frameworks/shell}"/*.sh)
shopt -s failglob
for _shell_lib_framework in "${_shell_lib_frameworks[@]}"; do
  if [[ -f $_shell_lib_framework ]]; then
    # shellcheck source=/dev/null
    source "$_shell_lib_framework"
  fi
done
