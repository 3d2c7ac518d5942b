#!/bin/sh
# Refuse a commit that adds a very large file, which would stay in the user's history for good.
large=$(git diff --cached --raw --no-abbrev --no-renames --diff-filter=A | cut -d' ' -f4- |
    git cat-file --batch-check='%(objectsize) %(rest)' |
    awk '$2 == "A" && $1 > LARGE_FILE' | cut -f2-)
[ -z "$large" ] && exit
printf 'Not committed, as these files are very large:\n%s\n' "$large" >&2
echo 'Unstage them. Only if the user asked for them to be committed, use --no-verify.' >&2
exit 1
