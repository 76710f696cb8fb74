#!/usr/bin/env bats
# What both commands share: options, mistakes, lost output and the manual.

load ../support/common

setup() {
    common_setup
    mkdir data && echo hello >data/file
}

@test "a mistyped command or flag gets a suggestion and status 2" {
    run -2 hpcstage exrtact data
    contains "$output" "did you mean 'extract'?"
    run -2 hpcsync push --dry-rn ./out
    contains "$output" "did you mean '--dry-run'?"
    run -2 hpcstage pack data --keep
    contains "$output" "pack does not take --keep"
    run -2 hpcstage --keep pack data
    run -2 hpcstage pack data extra
    contains "$output" "'extra' is one word too many"
    run -2 hpcstage run data ls -l
    contains "$output" "put -- before the command"
    [ ! -e data.tar.zst ]
}

@test "bad values are refused, an empty one too" {
    local value
    for value in 0 -1 2x 99999999999999999999; do
        run -2 hpcstage pack data -j "$value"
        contains "$output" "not '$value'"
    done
    run -2 hpcstage extract data -C ""
    contains "$output" "empty"
    run -2 hpcsync push ./out --bwlimit fast
    run -2 hpcsync push ./out --force=yes
}

@test "options may be bundled, attached, or before the command" {
    run -0 hpcstage -q pack -j2 --level=1 -oout.tar.zst -- data
    [ -z "$output" ] || [ "$output" = out.tar.zst ]
    run -0 hpcsync -C data ls -qj 1
    [ "$output" = file ]
}

@test "output that cannot be written is an error" {
    run -1 bash -c 'hpcsync ls -C data >/dev/full'
    contains "$output" "No space left"
    run -1 bash -c 'hpcsync ls -C data >&-'
}

@test "names cannot send control characters to the terminal" {
    run -1 hpcstage info $'\e[2Jgone\n'
    contains "$output" '\x1b[2Jgone\n'
    lacks "$output" $'\e'
}

@test "the manual page has every command and flag that --help and completion offer" {
    local program word
    for program in hpcsync hpcstage; do
        cat "$HPC_BUILD/man/$program.1" "$HPC_SOURCE/man/$program.1" >page 2>/dev/null || true
        [ -s page ] || skip "lowdown is not installed"
        sed -i -e 's/\\-/-/g' -e 's/\\f[A-Z]\|\\f(..\|\\f\[[A-Z]*\]/ /g' page
        for word in $("$program" --complete "" | tail -n +2 | cut -f 1); do
            echo "$word"
            "$program" --complete "$word" -- | tail -n +2 | cut -f 1 >offered
            "$program" "$word" --help | grep -oE '^ +(-., )?--[a-z-]+' | grep -oE -- '--.*' |
                diff offered - >&2 || echo "help-and-completion-agree-on-$word"
            cat offered
        done | sort -u >words
        [ "$(wc -l <words)" -gt 20 ]
        while read -r word; do
            grep -qE -- "[ []$word([^a-z-]|$)" page || echo "$program.1 lacks $word"
        done <words
    done >missing
    run -1 grep . missing
}
