#!/usr/bin/env bats
# The programs that go to a cluster run on CentOS 7's kernel, with no library there.

load ../support/common
load ../support/sshd
load ../stage/trees

setup() {
    common_setup
    [ -x "$HPC_BUILD/hpcstage-static" ] || skip "this build has no static programs"
    old_kernel=$HPC_BUILD/tests/ship/old_kernel
    mkdir -p data/inner
    seq 200000 >data/inner/large
    echo small >data/small
    ln -s small data/link
}

teardown() {
    sshd_stop
}

@test "the static programs need no library, and no kernel after 3.10" {
    need readelf
    for program in hpcstage-static hpcsync-agent; do
        run -0 readelf --program-headers --dynamic --notes "$HPC_BUILD/$program"
        lacks "$output" INTERP
        lacks "$output" NEEDED
        [[ $output =~ OS:\ Linux,\ ABI:\ ([0-9]+)\.([0-9]+) ]]
        [ $((BASH_REMATCH[1] * 100 + BASH_REMATCH[2])) -le 310 ]
    done
}

@test "old_kernel refuses newer calls, in a command's children too" {
    "$old_kernel" sh -c "'$old_kernel' --probe"
    if grep -q '^Seccomp:.0' /proc/self/status && [[ $(uname -r) != [23].* ]]; then
        run -1 "$old_kernel" --probe
    fi
}

@test "on an old kernel, hpcstage packs, extracts and runs" {
    stage=("$old_kernel" "$HPC_BUILD/hpcstage-static")
    "${stage[@]}" pack -j 3 data -o data.tar.zst
    tar -czf data.tar.gz data
    mkdir scratch
    for archive in data.tar.zst data.tar.gz; do
        "${stage[@]}" extract -j 3 "$archive" -C "from-$archive"
        diff -r --no-dereference data "from-$archive/data"
        HPCSTAGE_SCRATCH=$PWD/scratch "${stage[@]}" run "$archive" -- diff -r data {}
    done
    HPCSTAGE_SCRATCH=$PWD/scratch "${stage[@]}" run --out runs -- cp -a data '{out}'
    HPCSTAGE_SCRATCH=$PWD/scratch "${stage[@]}" run --out runs -- diff -r --no-dereference data '{out}/data'
}

@test "the static hpcstage decodes names as iconv does, without its modules" {
    need strace
    for pair in {gbk,gb18030}:训练集/朗誠 big5:資料/許功蓋 cp932:'画像\表示ｿ①' cp949:데이터/똠 cp866:данные/Ё cp1252:€; do
        make_windows_zip names.zip "${pair%%:*}" "${pair#*:}"
        list=(list names.zip --name-encoding "${pair%%:*}")
        run -0 strace -f -o calls -e trace=%file "$HPC_BUILD/hpcstage-static" "${list[@]}"
        [ "$output" = "$(tr '\134' / <<<"${pair#*:}")" ]
        [ "$output" = "$(hpcstage "${list[@]}")" ]
        contains "$(<calls)" names.zip
        lacks "$(<calls)" gconv
    done
    run -1 "$HPC_BUILD/hpcstage-static" list names.zip --name-encoding Shift_JIS
    run -2 "$HPC_BUILD/hpcstage-static" list names.zip --name-encoding klingon
}

@test "on an old kernel, the agent takes a push and a change to it" {
    sshd_available || skip "sshd is not installed"
    mkdir bin
    printf '#!/bin/sh\nexec "%s" /bin/sh "$@"\n' "$old_kernel" >bin/sh
    chmod +x bin/sh
    sshd_start server
    sshd_use_shell "$PWD/bin/sh"
    for round in 1 2; do
        echo "$round" >>data/inner/large
        run -0 hpcsync push -F "$SSHD_CONFIG" -C data sunbird:project
        lacks "$output" SFTP
        diff -r --no-dereference data "$SSHD_HOME/project"
    done
}
