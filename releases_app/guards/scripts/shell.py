"""The shell programs that put a script into a container and watch over it there.

A script writes to a file, under a supervisor that keeps its deadline and notes its exit code. It therefore outlives a
lost connection, and whoever comes next can learn how it ended. Each program gets its inputs as arguments.
"""

NO_FOLDER, NO_PROGRAM, NO_TOOL = 71, 72, 73
# What an outcome file holds in place of an exit code, and what `OUTCOME` prints where there is no such file.
TIMED_OUT, STOPPED, NEVER_STARTED, RUNNING, LOST = "timed-out", "stopped", "never-started", "running", "lost"
GRACE_SECONDS = 5

# Arguments: the folder's name, the program to be run, and the size and name of a file on stdin, if there is one.
# Prints the folder, then how the program begins.
PREPARE = f"""
for tool in cat chmod head mkdir mv sleep; do
  command -v "$tool" >/dev/null || {{ echo "$tool"; exit {NO_TOOL}; }}
done
if [ -n "$2" ]; then
  program=$(command -v "$2") || exit {NO_PROGRAM}
  case $program in */*) [ -x "$program" ] || exit {NO_PROGRAM} ;; esac
fi
for parent in /tmp /var/tmp /dev/shm ""; do
  [ -n "$parent" ] || exit {NO_FOLDER}
  mkdir -m 700 "$parent/$1" 2>/dev/null && break
done
folder=$parent/$1
: >"$folder/output" || exit
if [ -n "$3" ]; then
  mkdir "$folder/script" && head -c "$3" >"$folder/script/$4" && chmod 700 "$folder/script/$4" || exit
fi
echo "$folder"
[ -n "$3" ] || head -c 256 "$program" 2>/dev/null || :
"""

_COMMON = """
folder=$1
nap() { sleep 0.2 2>/dev/null || sleep 1; }
finish() { echo "$1" >"$folder/outcome.new" && mv "$folder/outcome.new" "$folder/outcome"; }
is_running() { [ ! -f "$folder/outcome" ] && read -r pid <"$folder/supervisor" && kill -0 "$pid"; } 2>/dev/null
"""

# Argument: the folder. Prints the script's output until it has ended.
_FOLLOW = """
exec 3<"$folder/output"
while is_running; do cat <&3; nap; done
cat <&3
wait
"""
FOLLOW = _COMMON + _FOLLOW

# Arguments: the folder, the seconds that the script has, and its command. Whoever makes `claim` first decides whether
# the script starts. Its descendants are found by their process group, or by a variable if they have left the group.
START = f"""{_COMMON}
seconds=$2
shift 2
tick() {{ read -r now _ </proc/uptime; now=${{now%.*}}; }}
signal() {{
  kill "-$1" "$script"
  for process in /proc/[0-9]*; do
    pid=${{process#/proc/}}
    [ "$pid" != $$ ] && [ "$pid" != "$self" ] && read -r stat <"$process/stat" || continue
    stat=${{stat##*) }}; stat=${{stat#* * }}
    case "${{stat%% *}} $(cat "$process/environ")" in
      "$$ "* | *"QUARTERDECK_SCRIPT=$folder"*) kill "-$1" "$pid" ;;
    esac
  done
}}
end() {{
  signal TERM
  tick; limit=$((now + {GRACE_SECONDS}))
  while kill -0 "$script" && [ "$now" -lt "$limit" ]; do nap; tick; done
  signal KILL
  finish "$1"
  exit
}}
mkdir "$folder/claim" || exit
(
  read -r self _ </proc/self/stat
  tick; limit=$((now + seconds))
  QUARTERDECK_SCRIPT=$folder "$@" >>"$folder/output" 2>&1 &
  script=$!
  while kill -0 "$script"; do
    [ ! -f "$folder/stop" ] || end {STOPPED}
    [ "$now" -le "$limit" ] || end {TIMED_OUT}
    nap; tick
  done
  wait "$script"
  finish $?
) </dev/null >/dev/null 2>&1 &
echo $! >"$folder/supervisor"
{_FOLLOW}"""

# Argument: the folder. A script that has not started by now never will.
OUTCOME = f"""{_COMMON}
if mkdir "$folder/claim" 2>/dev/null; then finish {NEVER_STARTED}; fi
[ -f "$folder/outcome" ] || [ -s "$folder/supervisor" ] || sleep 1
if is_running; then echo {RUNNING}; else cat "$folder/outcome" 2>/dev/null || echo {LOST}; fi
"""

# Argument: the folder.
STOP = f"""{_COMMON}
: >"$folder/stop"
while is_running; do nap; done
"""
