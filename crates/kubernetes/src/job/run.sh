#!/bin/sh
# The first process of the container that runs a job.
# Arguments: the shared folder, the limit in milliseconds, the mark that ends the log, the command.
#
# It sets no trap. The kernel then hides SIGTERM from it, so an evicted command is killed and never gets to exit 0.
# After the command it only uses built-ins, which work even when no further process can be had.

# `kill -1` reaches every process in sight, so the container must have a process namespace of its own.
[ $$ = 1 ] || exit 70
exec 2>&1 </dev/null
# Fails if this container was started before.
command -p mkdir "$1/tmp" "$1/out" || exit 71
command -p mkfifo "$1/pipe" 2>/dev/null
exec 3>"$1/pipe"
command -p rm "$1/pipe"

read -r crucible_start _ </proc/uptime
(
    trap '' HUP INT QUIT TERM
    command -p sleep $((($2 + 999) / 1000)) && kill -9 -1
) 3>&- &
/bin/sh -c "$4" 3>&-
crucible_status=$?
read -r crucible_end _ </proc/uptime
kill -9 -1 2>/dev/null

crucible_kills=unknown
for crucible_file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    [ -r $crucible_file ] || continue
    while read -r crucible_key crucible_count; do
        [ "$crucible_key" != oom_kill ] || crucible_kills=$crucible_count
    done <$crucible_file
done
printf %s "$3"
echo "$crucible_status $crucible_kills $crucible_start $crucible_end $2" >&3
