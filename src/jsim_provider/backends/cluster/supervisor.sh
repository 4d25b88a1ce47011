# What a cluster starts in an attempt's folder, after guard.sh. The limits are set, and `name`, and `own`: an
# entry of the environment that the cluster sets anew for each job.

supervisor=${1:-$$} # with an argument, this is the guard

is_supervised() { kill -0 "$supervisor"; }

# A job that this one submits to the cluster may inherit the mark, and run on the same node.
marked() { set -- $(has_mark "$@") && [ $# -gt 0 ] && grep -lzxF "$own" "$@"; }

# The cluster stops the supervisor with the job. Processes that it has lost track of are made to follow.
is_paused() {
    read -r line <"$proc/$supervisor/stat" || exit
    case ${line##*) } in
    T*) [ -e paused ] || { true >paused; freeze; }; true ;;
    *) [ ! -e paused ] || { survey; kill -s CONT $members; rm paused; }; false ;;
    esac
}

if [ $# = 1 ]; then
    trap '' HUP INT QUIT TERM USR1 USR2
    (guard)
    [ -e over ] || finish 0
    exit
fi

# The guard is an orphan in a session of its own. So where the cluster tracks only descendants or a process group, it
# is there to sweep up after a KILL.
(setsid sh "$0" $$ &) >/dev/null 2>&1

trap : HUP INT QUIT TERM USR1 USR2
JSIM_MARK="$name;" sh -c 'echo $$ >leader; exec sh ./script 9<script'
status=$?
trap '' HUP INT QUIT TERM USR1 USR2
{ finish "$grace"; true >over; } >/dev/null 2>&1
exit "$status"
