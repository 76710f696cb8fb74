#!/usr/bin/env bats
# hpcsync trash.

load sync

# trash VERB [ARGUMENT...]: of the remote.
trash() {
    hpcsync trash "$1" "${REMOTE[@]}" "${@:2}"
}

restores_and_empties() {
    put keep {a,b}.py pkg/deep/c.py
    push
    rm -r a.py pkg
    push --delete --max-delete 9
    put "$FAR"/.hpctrash/2999-01-0{1,2}T000000Z-0/b.py
    run -0 --separate-stderr trash list --json
    [ "$(json '[f["path"] for f in d]')" = "['b.py', 'b.py', 'a.py', 'pkg/deep/c.py']" ]

    trash restore -n pkg
    [ ! -e "$FAR/pkg" ]
    trash restore 'p*'
    holds "$FAR/pkg/deep/c.py" pkg/deep/c.py
    [ -n "$(find "$FAR/pkg" -prune -perm 700)" ]
    trash restore b.py --from 2999-01-01
    holds "$FAR/b.py" "$FAR/.hpctrash/2999-01-01T000000Z-0/b.py"
    holds "$FAR"/.hpctrash/2[0-8]*/b.py b.py
    trash restore
    holds "$FAR/b.py" "$FAR/.hpctrash/2999-01-02T000000Z-0/b.py"
    [ ! -e "$FAR/a.py" ]

    run -1 trash restore keep
    trash empty b.py
    run -0 --separate-stderr trash list
    [[ $output == 2*Z-*" 5 B  a.py" ]]
    [ ${#lines[@]} = 1 ]
    trash empty
    [ "$(ls -A "$FAR/.hpctrash")" = .gitignore ]
    [ "$(files_in "$FAR")" = "b.py keep pkg/deep/c.py" ]
}

@test "trash lists, restores and empties, and keeps what a restore displaces" {
    on_every_route restores_and_empties
}

@test "without a REMOTE it is the trash here, and a name that has gone is no host" {
    put sub/notes "$FAR/sub/notes"
    hpcsync init "$FAR" --name far
    hpcsync pull --force
    rm sub/notes
    cd sub
    offline trash restore notes
    holds notes sub/notes
    run -1 offline trash restore far notes
    run -2 offline trash restore notes more
    run -2 offline trash undo
}
