#!/bin/sh
# Counts to $1, and saves its place when asked: jsim run --checkpointer signal -- sh count_with_checkpoints.sh 1000
trap 'asked=yes' USR1
read -r count < "$JSIM_CHECKPOINT_DIR/state" || count=0

while [ "$count" -lt "$1" ]; do
    count=$((count + 1))
    echo "$count"
    sleep 0.02
    if [ "$asked" ]; then
        asked=
        echo "$count" > "$JSIM_CHECKPOINT_DIR/state"
        echo > "$JSIM_CHECKPOINT_DIR/request"
        read -r _ < "$JSIM_CHECKPOINT_DIR/reply"
    fi
done
