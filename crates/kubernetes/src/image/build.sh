#!/bin/sh
# The first process of the container that runs `install_cmd`, which is its argument.
# All that the command prints goes to stdout, so stderr carries its status and no forgery of it.

# `kill -1` reaches every process in sight, so the container must have a process namespace of its own.
[ $$ = 1 ] || exit 70
exec 3>&2 4<&0 2>&1 </dev/null
# The engine holds stdin open, so the build ends when the engine does, however that dies.
(
    trap '' HUP INT QUIT TERM
    read -r _ <&4
    kill -9 -1
) 3>&- &
/bin/sh -c "$1" 3>&- 4<&-
crucible_status=$?
kill -9 -1 2>/dev/null
echo "install_cmd exited $crucible_status" >&3
