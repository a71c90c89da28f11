#!/bin/sh
# Prepares the loop's pod. Arguments: the repository's URL, the folder of its clone, the file for the broker's token.
set -e
od -An -N24 -tx1 /dev/urandom | tr -dc 0-9a-f >"$3"
# A run that resumes keeps its clone, which holds the kept candidates.
[ ! -d "$2" ] || exit 0
rm -rf "$2.new"
git clone -- "$1" "$2.new"
[ ! -e "$2.new/.gitmodules" ] || git -C "$2.new" submodule update --init --recursive
mv "$2.new" "$2"
