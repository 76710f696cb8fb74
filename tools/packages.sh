# shellcheck shell=bash
# The packages that ./setup needs, and how it gets them. It uses apt where it may.

apt_build=(gcc g++ libc6-dev make autoconf automake libtool pkg-config libarchive-dev libb2-dev
    libdeflate-dev libjpeg-dev librsync-dev libssh-dev libutf8proc-dev libxxhash-dev
    libzstd-dev zlib1g-dev openssh-client libacl1-dev libbz2-dev liblz4-dev liblzma-dev libxml2-dev
    libwebp-dev lowdown nettle-dev)
# shellcheck disable=SC2034 # these are read by name
{
    apt_demo=(dataset-fashion-mnist openssh-server procps)
    apt_test=(bats libcmocka-dev bzip2 git libarchive-tools lz4 man-db openssh-server p7zip-full
        procps python3 rsync strace tcsh unzip util-linux xz-utils zip zstd)
    apt_heavy=(clang dataset-fashion-mnist gcc-aarch64-linux-gnu iproute2 libc6-dev-arm64-cross
        libpam-oath mate-backgrounds munge oathtool openssl python3-numpy python3-venv
        qemu-user slurm-client slurmctld slurmd fish tmux zsh)
    apt_fuzz=(clang libclang-rt-dev libomp-dev)
    apt_release=(build-essential debhelper fakeroot python3-venv)
    apt_ports=(clang debootstrap environment-modules libomp-dev qemu-user)
    apt_lint=(clang-format clang-tidy git libfuse3-dev libomp-dev python3-venv shellcheck)
    apt_bench=(bzip2 dataset-fashion-mnist fuse3 iproute2 libfuse3-dev linux-source mate-backgrounds
        openssh-server openssl pigz python3-venv rsync squashfs-tools time xz-utils zstd)
    # For bench --extra-peers. SPDL decodes with FFmpeg. Of syq only the program is used, which needs no Python.
    apt_peers=(ffmpeg rclone)
    pip_peers=(nvidia-dali-cuda120 spdl turboloader "rapidgzip --ignore-installed"
        "syq~=0.7.0 --ignore-requires-python --no-compile")
}

if [ "$(uname -m)" = aarch64 ]; then
    apt_release+=(gcc-x86-64-linux-gnu libc6-dev-amd64-cross)
else
    apt_release+=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
fi

# package:unit. The tests start servers of their own, so the system's must not run.
services=(openssh-server:ssh.socket openssh-server:ssh munge:munge slurmd:slurmd slurmctld:slurmctld)

# shellcheck disable=SC2154 # the conda lists are in conda.sh
name_packages() {
    cat >&2 <<END
If something is missing, these provide it:
  apt:   ${apt_build[*]}
  dnf:   gcc make autoconf automake libtool pkgconf glibc-static libarchive-devel libdeflate-devel
         bzip2-devel libjpeg-turbo-devel librsync-devel libssh-devel utf8proc-devel xxhash-devel
         xz-devel libwebp-devel libzstd-devel zlib-devel openssh-clients
  brew:  autoconf automake libtool pkgconf libarchive libdeflate xz jpeg-turbo libomp librsync
         libssh utf8proc webp xxhash zstd
  conda: ${conda_build[*]} ${conda_sync[*]}
The tests also use cmocka, bats, git, rsync, GNU tar, bsdtar, zip, 7z and an OpenSSH server.
END
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

can_be_root() {
    [ "$(id -u)" = 0 ] || { command -v sudo >/dev/null && { sudo -n true 2>/dev/null ||
        [[ " $(id -Gn) " =~ \ (sudo|admin|wheel)\  ]]; }; }
}

is_installed() {
    [[ $(dpkg-query -W -f '${db:Status-Status} ' "$1" 2>/dev/null) =~ (^| )installed ]]
}

policy=/usr/sbin/policy-rc.d
policy_text=$'#!/bin/sh\n# Put here by hpcstage\'s setup while it installs.\nexit 101'
new_services=()

# Turns off the services that came with our packages, and lifts our ban on starting any.
restore_services() {
    local unit
    for unit in ${new_services[@]+"${new_services[@]}"}; do
        as_root systemctl disable "$unit" &>/dev/null || true
        as_root systemctl stop "$unit" &>/dev/null || true
        as_root update-rc.d "$unit" disable &>/dev/null || true
    done
    [ "$(cat $policy 2>/dev/null)" != "$policy_text" ] || as_root rm -f $policy
}

# shellcheck disable=SC2154 # $build is setup's
apt_install() {
    local service package offered available=()
    for service in "${services[@]}"; do
        [[ " $* " != *" ${service%:*} "* ]] || new_services+=("${service#*:}")
    done
    as_root true # any password prompt comes before the output is hidden
    quietly "$build/apt.log" as_root apt-get update || say "Going on with the lists that apt has"
    offered=$(LC_ALL=C apt-cache policy "$@" |
        awk '/^[^ ]/ { name = $1 } /Candidate: [^(]/ { printf " %s", name }')
    for package; do
        if [[ $offered == *" $package:"* ]]; then
            available+=("$package")
        else
            say "This system does not offer $package; going on without it"
        fi
    done
    [ ${#available[@]} -gt 0 ] || return 0

    trap restore_services EXIT
    if [ ${#new_services[@]} -gt 0 ] && [ ! -e $policy ]; then
        echo "$policy_text" | as_root tee $policy >/dev/null
        as_root chmod 755 $policy
    fi
    quietly "$build/apt.log" as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get install --yes --no-install-recommends "${available[@]}"
    restore_services
    trap - EXIT
}

# provide_packages GROUP...
provide_packages() {
    local group package missing=()
    if ! command -v apt-get >/dev/null; then
        say "This is not Debian or Ubuntu, so no system package is installed for you"
        provide_without_root "$@"
        return
    fi
    for group; do
        group="apt_${group}[@]"
        for package in "${!group}"; do
            [[ " ${missing[*]-} " == *" $package "* ]] || is_installed "$package" || missing+=("$package")
        done
    done
    if [ ${#missing[@]} = 0 ]; then
        return
    elif can_be_root; then
        say "Installing with apt (any server among them stays switched off): ${missing[*]}"
        apt_install "${missing[@]}"
    else
        say "These packages are missing, and only root can install them: ${missing[*]}"
        provide_without_root "$@"
    fi
}
