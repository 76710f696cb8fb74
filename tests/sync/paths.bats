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

named_pull() {
    printf '%s\n' '*.pt' 'wandb/' /data/ >.gitignore
    put "$FAR"/{top.pt,top.py,data/{set.pt,big.tar},runs/{a.pt,log,old/b.pt,old/c.pt,wandb/w}}
    pull runs/ --exclude old --exclude 'w*/' runs/old/c.pt
    [ "$(files_in .)" = ".gitignore runs/a.pt runs/log runs/old/c.pt" ]
    pull . data --exclude '*.tar'
    [ "$(files_in .)" = ".gitignore data/set.pt runs/a.pt runs/log runs/old/c.pt top.py" ]
    (cd runs && pull -C .. runs)
    [ "$(files_in runs)" = "a.pt log old/b.pt old/c.pt wandb/w" ]
}

@test "a pull brings all that is in a named folder, but for --exclude, whatever else is named" {
    on_every_route named_pull
}

@test "a push takes an ignored PATH beside the root, and a flag lifts no ignore file" {
    printf '%s\n' .env /data/ >.gitignore
    put a.py data/{set,tmp} lib/{.env,b.py} lib/deep/{.env,c.py}
    push --exclude lib lib/deep
    push --exclude lib lib
    [ "$(files_in "$FAR")" = "lib/b.py lib/deep/c.py" ]
    push . data --exclude tmp
    [ "$(files_in "$FAR")" = ".gitignore a.py data/set lib/b.py lib/deep/c.py" ]
}
