#!/bin/sh
# The second container, whose log is the report. Nothing that the command prints can reach it.
# Arguments: the shared folder, $OUT, the most bytes to print, the most bytes to hold, the least seconds to hold them.

PATH=$PATH:/usr/bin:/bin
out=$2
mkfifo "$1/pipe" 2>/dev/null
# The pipe closes when the other container ends, however it does.
read -r status kills start end limit <"$1/pipe" || exit 0

size=0
# $CRUCIBLE_CONTAIN says here why the node's kernel cannot contain a command.
refusal=$1/out/uncontained
if [ -f "$refusal" ]; then
    read -r why <"$refusal"
    printf 'report %s uncontained 0\n%.500s\nend of report\n' "$status $kills $start $end $limit" "$why"
    exit 0
elif [ -L "$out" ] || { [ -e "$out" ] && [ ! -f "$out" ]; }; then
    form=other
elif [ ! -e "$out" ]; then
    form=missing
else
    [ -r "$out" ] || chmod u+r "$out"
    size=$(wc -c <"$out") || exit 1
    size=$((size))
    if [ $size -gt "$4" ]; then
        form=oversize
    elif [ $size -le "$3" ] && command -v base64 >/dev/null; then
        form=inline
    else
        form=held
    fi
fi

echo "report $status $kills $start $end $limit $form $size"
[ $form != inline ] || base64 <"$out" || exit 1
echo "end of report"
# The pod keeps its GPUs meanwhile, so waiting much longer than a rerun would take is a loss.
[ $form != held ] || exec sleep $((${end%.*} - ${start%.*} + $5))
