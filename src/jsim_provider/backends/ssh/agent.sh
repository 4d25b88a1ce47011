# Read by one long-lived POSIX shell on the host, whose $1 names it. Each attempt has a folder under the current one,
# and a supervisor that outlives this shell. When an attempt ends, its name is written to descriptor 4.

agent=$1
proc=/proc
jsim_nl='
'
detach=$(command -v setsid)
exec 4>&2

has_proc() { [ -r "$proc/self/stat" ]; }
nap() { sleep 0.1 || sleep 1; }
own_pid() { if has_proc; then read -r pid _ <"$proc/self/stat"; else pid=$(exec sh -c 'echo $PPID'); fi; }
create() { (set -C && echo "$2" >"$1"); }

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

# survey [PID...]: sets `members`, `ticks` (of CPU time) and `pages` (resident), among these processes or all. A process
# belongs to the job if it has the job's mark in its environment, holds its descriptor 9, is in its session, or descends
# from one that belongs.
survey() {
    leader=0
    ! is_supervised || read -r leader <leader
    set -- $({
        if has_proc; then
            here=$PWD environments= statuses=
            cd "$proc"
            [ $# -gt 0 ] || set -- [0-9]*
            for pid; do
                environments="$environments $pid/environ" statuses="$statuses $pid/stat"
                [ "$pid/fd/9" -ef "$here/script" ] && echo "$pid/fd"
            done
            grep -lF "JSIM_SSH_MARK=$name;" $environments
            cat $statuses
        else
            ps -A -o pid= -o ppid= -o pgid= | awk '{ print $1, "(ps) S", $2, $3, $3 }'
        fi
    } | awk -v leader="$leader" '
        /^[0-9]+\// { ours[$0 + 0] = 1; next }
        { pid = $1; sub(/^.*\) /, "") }
        $1 != "Z" {
            parent[pid] = $2; used[pid] = $12 + $13 + $14 + $15; size[pid] = $22
            if (leader && (pid == leader || $4 == leader)) ours[pid] = 1
        }
        END {
            do {
                grew = 0
                for (pid in parent) if (!(pid in ours) && (parent[pid] in ours)) { ours[pid] = 1; grew = 1 }
            } while (grew)
            for (pid in ours) if (pid in parent) { ticks += used[pid]; pages += size[pid]; list = list " " pid }
            printf "%.0f %.0f%s\n", ticks, pages, list
        }')
    ticks=$1 pages=$2
    shift 2
    members=$*
} 2>/dev/null

# Stops every member, until none is left to fork another. Fails if there are none.
freeze() {
    frozen=
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        survey
        [ "$members" != "$frozen" ] || break
        frozen=$members
        kill -s STOP $members
    done
    [ -n "$members" ]
}

# finish TENTHS: TERM, then KILL after that many tenths of a second. The leader is spared, to write the record.
finish() {
    if [ "$1" -gt 0 ]; then
        freeze || return 0
        kill -s TERM $members
        kill -s CONT $members
        waited=0
        while [ $((waited += 1)) -le "$1" ] && nap && survey && [ -n "$members" ]; do :; done
    fi
    rounds=0
    while [ $((rounds += 1)) -le 20 ] && freeze; do
        for pid in $members; do [ "$pid" = "$leader" ] || kill -s KILL "$pid"; done
        kill -s CONT $members
        sleep 1
    done
}

# halt CAUSE TENTHS. A job that has ended keeps its own result, and one that has not begun never does.
halt() {
    [ -e record ] || create cause "$1"
    create claim ''
    finish "$2"
}

clock() { if has_proc; then read -r now _ <"$proc/uptime" && now=${now%.*}${now#*.}; else now=$(date +%s)00; fi; }

# Shared pages count once, which takes longer to find out.
proportional_kilobytes() {
    for pid in $members; do cat "$proc/$pid/smaps_rollup"; done | awk '/^Pss:/ { sum += $2 } END { printf "%.0f", sum }'
}

# Holds the job to `wall` and `cpu` (hundredths of a second) and `memory` (kilobytes). 0 is no limit.
guard() {
    page=$(($(getconf PAGESIZE || echo 65536) / 1024)) elapsed=0
    clock
    while before=$now && { sleep 0.5 || sleep 1; } && [ -e script ] && [ ! -e over ]; do
        clock
        [ ! -e paused ] || continue
        elapsed=$((elapsed + now - before))
        [ $((wall && elapsed >= wall)) = 0 ] || { halt wall "$grace"; return; }
        [ $((cpu || memory)) = 1 ] || continue
        survey
        [ $((cpu && ticks >= cpu)) = 0 ] || { halt cpu 0; return; }
        if [ $((memory && pages * page > memory)) = 1 ] && [ "$(proportional_kilobytes)" -gt "$memory" ]; then
            halt memory 0
            return
        fi
    done
}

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
    [ $((wall || cpu || memory)) = 0 ] || guard 4>&- &
    {
        {
            JSIM_SSH_MARK="$name;" $detach sh ./script 2>&1 >&5 4>&- 5>&-
            { may_have_leftovers && finish "$grace"; } >/dev/null 2>&1
            true >over
        } | cat >stderr
    } 5>&1 | cat >stdout
    true >closed
    echo "$name" >&4
}

# The rest are what the server calls, each with the attempt's name first.

# launch NAME GRACE WALL CPU MEMORY SCRIPT
launch() (
    name=$1 grace=$2 wall=$3 cpu=$4 memory=$5
    has_proc || [ $((cpu || memory)) = 0 ] || { echo "CPU time and memory limits need /proc"; exit 1; }
    [ -d "$name" ] || mkdir "$name" || exit
    cd "$name" || exit
    true >supervisor || exit
    # In this order, a later agent that finds no supervisor can be sure that there will be none.
    read -r current <../.agent && [ "$current" = "$agent" ] || { rm supervisor; echo "it was connected to twice"; exit 1; }
    printf 'exec 9<script; echo $$ >leader\n%s' "$6" >script || exit
    # What `&` starts ignores SIGINT for good, so the supervisor gets free by killing the shell that waits for it.
    (
        own_pid && waiter=$pid
        (own_pid && echo "$pid $agent" >supervisor && kill -s KILL "$waiter" && supervise)
        true
    ) >/dev/null 2>&1
    [ -s supervisor ]
)

# Prints the state, why it was halted, and the streams that have output; then any record.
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
    echo
    [ ! -e record ] || head -c 8192 record
)

measure() (name=$1 && cd "$name" && survey && echo "$ticks")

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

# stop NAME TENTHS
stop() (
    name=$1
    cd "$name" || exit
    halt stop "$2" >/dev/null 2>&1 4>&- &
)

# Ends whatever is left of an attempt, and removes its folder.
discard() (
    name=$1
    {
        [ -e "$name/over" ] || (cd "$name" && halt stop 0)
        rm -rf "$name" || { chmod -R u+rwx "$name" && rm -rf "$name"; }
    } >/dev/null 2>&1 4>&- &
)
