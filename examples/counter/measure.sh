#!/bin/sh
# The judge. Its last line that starts with { is the verdict.
count=$(cat count.txt)
case $count in
  '' | 0* | *[!0-9]* | ??????????*) echo '{"valid": false, "note": "count.txt must hold a number from 1 to 999999999"}' ;;
  *0 | *5) echo "{\"valid\": false, \"note\": \"5 divides $count\"}" ;;
  *) echo "{\"valid\": true, \"score\": $count}" ;;
esac
