# Finds, limits and ends the processes of one attempt, in any POSIX shell. These functions run in the attempt's folder,
# with `name` set. Its script runs with JSIM_MARK="$name;" and itself on descriptor 9, and has its PID in `leader`.
# Whoever reads this defines `is_supervised`, `is_paused` and `marked`, and creates `over` when the attempt has ended.

proc=/proc

has_proc() { [ -r "$proc/self/stat" ]; }
nap() { sleep 0.1 || sleep 1; }
create() { (set -C && echo "$2" >"$1"); }
has_mark() { grep -lF "JSIM_MARK=$name;" "$@"; }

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
            marked $environments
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

# Gives what the command has left behind `linger` hundredths of a second to finish by itself, and then ends it.
sweep_up() {
    [ ! -e cause ] || { finish "$grace"; return; }
    clock
    deadline=$((now + linger))
    while survey && [ -n "$members" ]; do
        if [ "$now" -ge "$deadline" ]; then
            name_leftovers
            finish "$grace"
            return
        fi
        before=$now
        nap
        clock
        [ ! -e paused ] || deadline=$((deadline + now - before))
    done
}

# Writes the file `leftovers`: the number of members, then their names, each followed by a slash.
name_leftovers() {
    set -- $members
    names=$(for pid; do if has_proc; then cat "$proc/$pid/comm"; else ps -o comm= -p "$pid"; fi; done | tr '/\n' '_/')
    [ $# = 0 ] || create leftovers "$# $names"
}

# halt CAUSE TENTHS. A job that has ended keeps its own result, and one that has not begun never does.
halt() {
    if [ -e record ]; then survey && name_leftovers; else create cause "$1"; fi
    create claim ''
    finish "$2"
}

clock() { if has_proc; then read -r now _ <"$proc/uptime" && now=${now%.*}${now#*.}; else now=$(date +%s)00; fi; }

# Sets `held` and `highest`, in kilobytes: what the members hold, with shared pages counted once, and the most that any
# one of them has held.
weigh() {
    set -- $(for pid in $members; do cat "$proc/$pid/smaps_rollup" "$proc/$pid/status"; done | awk '
        /^Pss:/ { sum += $2 }
        /^VmHWM:/ && $2 > most { most = $2 }
        END { printf "%.0f %.0f", sum, most }')
    held=$1 highest=$2
}

has_flooded() { set -- $(ls -ln stdout stderr | awk '{ print $5 }') && [ $((${1:-0} + ${2:-0} > output)) = 1 ]; }

# Holds the job to `wall` and `cpu` (hundredths of a second), `memory` (kilobytes) and `output` (bytes). 0 is no limit.
# The file `usage` gets its CPU time, its peak memory and the time that it was paused, in the same units.
guard() {
    elapsed=0 idle=0 spent=0 peak=0 due=0 page= broken=
    trap 'was_stopped=1' CONT # a cluster may stop the guard along with the job
    clock
    while before=$now was_stopped= && { sleep 0.5 || sleep 1; } && [ -e script ] && [ ! -e over ]; do
        clock
        if is_paused || [ -n "$was_stopped" ]; then
            idle=$((idle + now - before))
        else
            elapsed=$((elapsed + now - before))
            enforce
        fi
        echo "$spent $peak $idle" 1<>usage # the line never gets shorter, and no reader finds the file empty
        [ -z "$broken" ] || { halt $broken; return; }
    done
}

# Sets `broken` to the arguments for `halt`. Where no limit needs it, the processes are looked at ever less often.
enforce() {
    [ ! -s wall ] || read -r wall <wall # a new limit
    [ $((wall && elapsed >= wall)) = 0 ] || broken="wall $grace"
    [ ! -e "$PWD.stop" ] || broken="stop $grace" # from a server whose cluster can only KILL
    ! has_flooded || broken="output 0"
    [ $((cpu || memory || elapsed >= due)) = 1 ] && has_proc || return 0
    survey
    spent=$((ticks > spent ? ticks : spent)) page=${page:-$(($(getconf PAGESIZE || echo 65536) / 1024))}
    [ $((cpu && ticks >= cpu)) = 0 ] || broken="cpu 0"
    [ $((elapsed >= due || (memory && pages * page > memory))) = 1 ] || return 0
    weigh
    peak=$((held > peak ? held : peak)) && peak=$((highest > peak ? highest : peak))
    due=$((elapsed + (elapsed < 6000 ? elapsed / 4 : 1500)))
    [ $((memory && held > memory)) = 0 ] || broken="memory 0"
}
