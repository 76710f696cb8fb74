#!/usr/bin/env bats
# What a PATH and the current folder mean, over a local folder, the agent and SFTP.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # remote shells expand; bats sets output

load sync

there() {
    hpcsync run "${REMOTE[@]}" "$@"
}

runs_in_subfolder() {
    printf '%s\n' 'persist = 0' >.hpcsync
    echo /scratch/ >.hpcignore
    mkdir -p 'exp/a b' scratch
    printf '%s\n' '#!/bin/sh' '#SBATCH -o top/%j' >job.sh
    printf '%s\n' '#!/bin/sh' '#SBATCH -o logs/%j' >'exp/a b/job.sh'
    printf '%s\n' '#!/bin/sh' 'pwd -P' >'exp/a b/sbatch'
    chmod +x 'exp/a b/sbatch'
    cd 'exp/a b' || return
    [ "$(there -- ./sbatch job.sh)" = "$FAR/exp/a b" ]
    [ "$(cd "$FAR" && find . -name logs -o -name top)" = './exp/a b/logs' ]
    [ "$(there --no-push -C ../.. -- pwd -P)" = "$FAR" ]
    cd ../../scratch || return
    run -125 there --no-push -- touch ran
    contains "$output" "cannot enter"
    contains "$output" "-C"
}

@test "run starts in the matching subfolder, and the folders of a job's logs follow" {
    on_every_route runs_in_subfolder
}

@test "run uploads no folder that is no project and was never synced" {
    put taxes.pdf data.tar
    run -125 offline run sunbird -- true
    contains "$output" "hpcsync init"
    contains "$output" "-C"
    hpcsync copy data.tar "$FAR"
    push data.tar
    push -n
    run -125 there -- true
    there --no-push -- test -f data.tar
    [ "$(files_in "$FAR")" = data.tar ]

    push
    push data.tar
    hpcsync run "$FAR.2" -- test -f taxes.pdf
    put ../other/file
    hpcsync run -C ../other "$FAR.3" -- test -f file
}

subfolder_as_remote() {
    put train.py "$FAR/results/loss.csv"
    local whole=("${REMOTE[@]}") part=("${REMOTE[@]/%$FAR/$FAR/results}")
    : >.hpcsync
    run -2 hpcsync pull "${part[@]}" .
    contains "$output" "name results as a PATH"
    push
    run -2 hpcsync pull "${part[@]}"
    [ "$(files_in .)" = ".hpcsync train.py" ]
    hpcsync pull "${whole[@]}" .
    hpcsync pull "${part[@]}" -C .
    [ "$(files_in .)" = ".hpcsync loss.csv results/loss.csv train.py" ]
}

@test "a folder to fetch that is given as REMOTE is not spread over the project" {
    on_every_route subfolder_as_remote
}
