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
    contains "$output" "named with -o"
    run -2 hpcsync fetch
    contains "$output" "hpcsync pull"
    run -2 hpcstage run data --bogus -- true
    lacks "$output" "put -- before"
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

# manual NAME: that page as plain text, with its code between backquotes.
manual() {
    cat "$HPC_BUILD/man/$1" "$HPC_SOURCE/man/$1" 2>/dev/null |
        sed -E -e 's/\\-/-/g' -e 's/\\fC|\\f\(C.|\\f\[C.?\]/`/g' -e 's/\\f[A-Z]|\\f\(..|\\f\[[A-Z]*\]/ /g' \
            -e 's/\\&//g' | grep .
}

@test "--help, completion and the manual page have the same commands and flags" {
    local program command flag
    for program in hpcsync hpcstage; do
        manual $program.1 >page || skip "lowdown is not installed"
        for command in $("$program" --complete "" | tail -n +2 | cut -f 1); do
            grep -qE -- "\`($program )?$command( |$)" page || echo "$program.1 lacks $command" >>wrong
            "$program" "$command" --help | grep -oE -- '^ +(-.|-., --[a-z-]+|--[a-z-]+)( |$)' |
                grep -oE -- '-[^ ,]+' >flags
            "$program" --complete "$command" -- | tail -n +2 | cut -f 1 |
                diff <(grep -- ^-- flags) - >>wrong || true
            cat flags
        done | sort -u >all
        [ "$(wc -l <all)" -gt 20 ]
        while read -r flag; do
            grep -qE -- "[ [\`]$flag([^a-z-]|$)" page || echo "$program.1 lacks $flag" >>wrong
        done <all
        # A flag that starts a cell of a table is the program's own.
        grep -oE -- '^`--[a-z-]+' page | cut -c 2- | sort -u | comm -23 - all >>wrong
    done
    run -1 grep . wrong
}

@test "the library's manual page names every call" {
    manual hpcload.3 >page || skip "lowdown is not installed"
    grep -oE '\bhpcload_[a-z_]+\(' "$HPC_SOURCE/include/hpcload.h" | tr -d '(' | grep -v _fn | sort -u >calls
    [ "$(wc -l <calls)" -gt 20 ]
    run -0 comm -23 calls <(grep -oE 'hpcload_[a-z_]+' page | sort -u)
    [ -z "$output" ]
}
