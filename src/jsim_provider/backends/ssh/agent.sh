# Read after guard.sh by one long-lived POSIX shell on the host, whose $1 names it. Each attempt has a folder under the
# current one, and a supervisor that outlives this shell. When an attempt ends, its name is written to descriptor 4.

agent=$1
jsim_nl='
'
detach=$(command -v setsid)
exec 4>&2

own_pid() { if has_proc; then read -r pid _ <"$proc/self/stat"; else pid=$(exec sh -c 'echo $PPID'); fi; }

# settle FOLDER: from now on no earlier agent launches anything. Prints the full path, then the attempts in it.
settle() {
    mkdir -p "$1" && chmod 700 "$1" && cd "$1" && echo "$agent" >.agent && pwd && ls
}

facts() {
    echo "Uname: $(uname -srmn)"
    echo "CPUs: $(getconf _NPROCESSORS_ONLN)"
    echo "Disk: $(df -Pk . | tail -n 1)"
    has_proc || return 0
    read -r line <"$proc/uptime" && echo "Uptime: $line"
    read -r line <"$proc/loadavg" && echo "Load: $line"
    read -r line <"$proc/stat" && echo "Ticks: ${line#cpu}"
    awk '/^(Mem|Swap)/ { print } /^cpu MHz/ { print "MHz:", $NF; exit }' "$proc/meminfo" "$proc/cpuinfo"
} 2>/dev/null

# The functions from here to `launch` run in an attempt's folder, with `name` set.

is_supervised() {
    read -r pid starter <supervisor || return
    line=
    if has_proc; then read -r line <"$proc/$pid/cmdline"; else line=$(ps -o args= -p "$pid"); fi
    case $line in *"$starter"*) ;; *) return 1 ;; esac
} 2>/dev/null

is_paused() { [ -e paused ]; }
marked() { has_mark "$@"; }

# read_session PID: sets `session`, or fails if there is no such process.
read_session() { read -r line <"$proc/$1/stat" && set -- ${line##*) } && session=$4; }

# Looking at every process costs more than a short job does, and all that such a job started have IDs close to its own.
may_have_leftovers() {
    has_proc && read -r next <leader && clock && [ $((now - began)) -lt 100 ] || return 0
    newest=$(own_pid && echo "$pid")
    [ $((newest > next && newest - next < 500)) = 1 ] || return 0
    set --
    read_session self && outside=${detach:+$session} # that of every supervisor's helpers, which no job can join
    while [ $((next += 1)) -lt "$newest" ]; do
        [ -e "$proc/$next" ] && read_session "$next" && [ "$session" != "$outside" ] && set -- "$@" "$next"
    done
    [ $# -gt 0 ] && survey "$@" && [ -n "$members" ]
}

# Output goes through pipes, so that `>/dev/stderr` in the job can't truncate what came before.
supervise() {
    clock && began=$now
    guard 4>&- &
    {
        {
            JSIM_MARK="$name;" $detach sh ./script 2>&1 >&5 4>&- 5>&-
            { may_have_leftovers && sweep_up; } >/dev/null 2>&1
            true >over
        } | cat >stderr
    } 5>&1 | cat >stdout
    true >closed
    echo "$name" >&4
}

# The rest are what the server calls, each with the attempt's name first.

# launch NAME GRACE LINGER WALL CPU MEMORY OUTPUT SCRIPT
launch() (
    name=$1 grace=$2 linger=$3 wall=$4 cpu=$5 memory=$6 output=$7
    has_proc || [ $((cpu || memory)) = 0 ] || { echo "CPU time and memory limits need /proc"; exit 1; }
    [ -d "$name" ] || mkdir "$name" || exit
    cd "$name" || exit
    true >supervisor || exit
    # In this order, a later agent that finds no supervisor can be sure that there will be none.
    read -r current <../.agent && [ "$current" = "$agent" ] || { rm supervisor; echo "it was connected to twice"; exit 1; }
    printf 'exec 9<script; echo $$ >leader\n%s' "$8" >script || exit
    # What `&` starts ignores SIGINT for good, so the supervisor gets free by killing the shell that waits for it.
    (
        own_pid && waiter=$pid
        (own_pid && echo "$pid $agent" >supervisor && kill -s KILL "$waiter" && supervise)
        true
    ) >/dev/null 2>&1
    [ -s supervisor ]
)

# Prints the state, why it was halted, and the streams that have output; then the guard's usage; then what it had to
# end; then any record.
inspect() (
    name=$1 cause=-
    cd "$name" 2>/dev/null && [ -e supervisor ] || { echo absent -; exit; }
    if is_supervised; then state=running; else state=lost; fi
    [ ! -e over ] || state=over
    [ ! -e closed ] || state=closed
    [ "$state" != lost ] || { create claim ''; finish 0; } >/dev/null 2>&1
    [ ! -s cause ] || read -r cause <cause
    printf '%s %s' "$state" "$cause"
    for stream in stdout stderr; do [ ! -s "$stream" ] || printf ' %s' "$stream"; done
    usage= leftovers=
    [ ! -s usage ] || read -r usage <usage
    [ ! -s leftovers ] || read -r leftovers <leftovers
    printf '\n%s\n%.2000s\n' "$usage" "$leftovers"
    [ ! -e record ] || head -c 8192 record
)

# output NAME STREAM FIRST COUNT
output() { tail -c "+$3" "$1/$2" | head -c "$4"; } 2>/dev/null

pause() (
    name=$1
    cd "$name" || exit
    while [ ! -s leader ] && is_supervised; do nap; done
    [ -e cause ] || { true >paused; freeze; }
    true
) 2>/dev/null

resume() (
    name=$1
    cd "$name" || exit
    [ ! -e paused ] || { survey; kill -s CONT $members; rm paused; }
) 2>/dev/null

# limit NAME HUNDREDTHS
limit() { echo "$2" >"$1/wall"; } 2>/dev/null

# stop NAME TENTHS
stop() (
    name=$1
    cd "$name" || exit
    halt stop "$2" >/dev/null 2>&1 4>&- &
)

# keep NAME PLACE: moves the sandbox out of the reach of `discard`.
keep() { [ ! -d "$1/sandbox" ] || mv "$1/sandbox" "$2"; }

# Ends whatever is left of an attempt, and removes its folder.
discard() (
    name=$1
    {
        [ -e "$name/over" ] || (cd "$name" && halt stop 0)
        rm -rf "$name" || { chmod -R u+rwx "$name" && rm -rf "$name"; }
    } >/dev/null 2>&1 4>&- &
)
