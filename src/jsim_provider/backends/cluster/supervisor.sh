# What a cluster starts in an attempt's folder, after guard.sh. The limits are set, and `own`: an entry of the
# environment that the cluster sets anew for each job. The members of an array share this file.

cd -P . || exit
name=${PWD%/*}
name=${name##*/}.${PWD##*/}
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
    # A process that has escaped may hold the pipes open for ever.
    for _ in 1 2 3 4 5; do
        [ -e script ] && [ ! -e closed ] && is_supervised || exit
        sleep 1
    done
    [ -e closed ] || kill -s KILL $(cat copiers)
    exit
fi

# The guard is an orphan in a session of its own. So where the cluster tracks only descendants or a process group, it
# is there to sweep up after a KILL.
(setsid sh "$0" $$ &) >/dev/null 2>&1

# Only the guard's KILL ends it before the job's last word.
copy() { trap '' HUP INT QUIT TERM USR1 USR2 && exec sh -c 'echo $$ >>copiers; exec cat'; }

# Output goes through pipes, so that `>/dev/stderr` in the job can't truncate what came before.
was_terminated=
trap : HUP INT QUIT USR1 USR2
trap 'was_terminated=1' TERM
{
    trap : HUP INT QUIT TERM USR1 USR2
    {
        trap : HUP INT QUIT USR1 USR2
        trap 'linger=0 deadline=0' TERM # the cluster is ending the job
        JSIM_MARK="$name;" sh -c 'echo $$ >leader; exec sh ./script 9<script' 2>&1 >&5 5>&-
        status=$?
        trap '' HUP INT QUIT USR1 USR2
        { sweep_up; echo "$status" >over; } >/dev/null 2>&1
    } | copy >&2
} 5>&1 | copy
# TERM alone proves nothing, for a job's own `kill 0` sends it too.
[ -n "$was_terminated" ] && [ -n "$removal_notice" ] && grep -qF "$removal_notice" stderr && true >removed
true >closed
read -r status <over
exit "${status:-1}"
