#!/usr/bin/env bats
# The layers of docs/architecture.md depend one way.

load ../support/common

setup() {
    cd "$HPC_SOURCE/src" || return
}

# includes_only LAYER OTHER...
includes_only() {
    local allowed="$* src" # "src/" is a file that the build generates
    run -0 grep -rnoE '^#include "[a-z]+/' "$1"
    run -1 grep -vE "\"(${allowed// /|})/" <<<"$output"
}

@test "each layer includes only the ones below it" {
    includes_only base
    includes_only tree base
    includes_only cli base
    includes_only pack tree base
    includes_only stage cli pack tree base
    includes_only sync cli tree base
    includes_only load pack tree base
}

@test "what goes into libhpcload uses no OpenMP or libarchive, and never prints or exits" {
    run -1 grep -rnE 'pragma omp|<omp\.h>|<archive' base tree pack load
    run -1 grep -rnE '(^|[^a-z_.>])(printf|fprintf|puts|fputs|perror|exit|abort)\(' base tree pack load
}
