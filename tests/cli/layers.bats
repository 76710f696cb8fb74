#!/usr/bin/env bats
# The source has the shape that docs/architecture.md describes.

load ../support/common

setup() {
    cd "$HPC_SOURCE/src" || return
}

# Prints "FOLDER INCLUDED_FOLDER" for each include of one of our headers.
includes() {
    grep -rE --include='*.[ch]' '^#include "[a-z/]+/' . |
        sed -E 's|^\./(.*)/[^/]*:#include "(src/)?(.*)/[^/]*"$|\1 \3|' | sort -u
}

# includes_only LAYER OTHER...
includes_only() {
    local allowed="$*"
    run -0 grep -E "^$1[ /]" <(includes)
    run -1 grep -vE " (${allowed// /|})(/|\$)" <<<"$output"
}

# chain FOLDER...: each stands above the next.
chain() {
    while [ $# -gt 1 ]; do
        [ -d "$1" ] || echo "no folder $1" >&2
        echo "$1 $2"
        shift
    done
}

@test "each layer includes only the ones below it" {
    includes_only base
    includes_only os base
    includes_only cli os base
    includes_only tree os base
    includes_only archive tree os base
    includes_only source archive tree os base
    includes_only ssh os base
    includes_only sync ssh source archive cli tree os base
    includes_only stage sync/{engine,plan,endpoint} source archive cli tree os base
    # What hpcstage takes of a sync knows nothing of hosts.
    includes_only sync/engine sync/{plan,endpoint} tree os base
    includes_only sync/plan sync/endpoint tree os base
    includes_only sync/endpoint/local sync/endpoint tree os base
    run -1 grep -E '^(stage|sync/(engine|plan|endpoint/local))[^ ]* sync/endpoint/(agent|sftp)' <(includes)
    includes_only load archive tree os base
}

@test "includes point one way between all folders, and follow the documented order" {
    edges() {
        includes
        chain tree tree/ignore
        chain archive/{pack,tar} archive
        chain archive/zip archive
        chain source source/{kinds,transfer,indexed,serial}
        chain source/serial/{codecs,ahead} source/serial
        chain source/serial/{codecs,inflate}
        chain ssh ssh/{openssh,link}
        chain ssh ssh/{libssh,link}
        chain stage/{cmd,job,out,scratch,publish}
        chain sync/{cmd,project,engine,plan,endpoint}
        chain sync/engine/send sync/engine
        chain sync/endpoint/{agent,local} sync/endpoint
        chain sync/endpoint/sftp sync/endpoint
        chain sync/{cmd,jobs,engine}
        chain sync/{cmd,watch,engine}
        chain load/{api,ring,dataset,fields,files}
        chain load/{fields,image}
        chain load/{image,image/codec,image/pixels,tensor}
    }
    sorted() {
        { edges | tsort >/dev/null; } 2>&1
    }
    run -0 sorted
    [ -z "$output" ]
}

@test "no folder has more than 16 C files" {
    # shellcheck disable=SC2016 # the variable is awk's
    run -0 awk '$1 > 16' <(find . -name '*.c' | sed 's|/[^/]*$||' | sort | uniq -c)
    [ -z "$output" ]
}

@test "no two files, and no two structs of the headers, share a name" {
    run -0 uniq -d <(find . -name '*.[ch]' | sed 's|.*/||' | sort)
    [ -z "$output" ]
    run -0 uniq -d <(grep -rhoE --include='*.h' '^(struct|enum) \w+ \{' . | sort)
    [ -z "$output" ]
}

@test "what goes into libhpcload uses no OpenMP or libarchive, and never prints or exits" {
    local library=(base os tree archive load)
    run -1 grep -rnE 'pragma omp|<omp\.h>|<archive' "${library[@]}"
    run -1 grep -rnE '(^|[^a-z_.>])(printf|fprintf|puts|fputs|perror|exit|abort)\(' "${library[@]}"
}
