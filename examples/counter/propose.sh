#!/bin/sh
# A scripted agent: it ignores the prompt on its stdin, and adds the iteration's number to the count.
echo $(($(cat count.txt) + CRUCIBLE_ITER)) > count.txt
