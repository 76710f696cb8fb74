# For rattler-build, from an unpacked release: `./setup release conda` does both.
# hpcsync needs librsync, which conda-forge lacks. With a channel that has it, set HPC_CONDA_SYNC=yes.
context:
  version: ${{ env.get("HPC_VERSION") }}
  sync: ${{ env.get("HPC_CONDA_SYNC", default="no") }}

package:
  name: hpcstage
  version: ${{ version }}

source:
  path: ../..
  use_gitignore: false

build:
  number: 0
  # The static programs are sent to clusters as they are.
  dynamic_linking:
    binary_relocation: [bin/*, lib/*]
  script:
    # conda has few static libraries, so the agents that travel are the bundle's.
    - ./configure --prefix="$PREFIX" --disable-static-agent --enable-sync=${{ sync }}
    - make -j "$CPU_COUNT"
    - make install
    - rm -r "$PREFIX/lib/libhpcload.la" "$PREFIX/share/modulefiles"

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ stdlib("c") }}
    - make
    - pkg-config
    - if: linux
      then: libgomp
      else: llvm-openmp
  host:
    - bzip2
    - libarchive
    - libdeflate
    - libjpeg-turbo
    - libwebp-base
    - liblzma-devel
    - xxhash
    - zlib
    - zstd
    - if: sync == "yes"
      then: [librsync, libssh, libutf8proc]

tests:
  - script:
      - if: sync == "yes"
        then: bash tests/ship/try-install "$PREFIX" stage loader sync
        else: bash tests/ship/try-install "$PREFIX" stage loader
    files:
      source: [tests/ship/, tests/support/]
    requirements:
      run: [c-compiler, diffutils, pkg-config]

about:
  summary: Carry code and training data from a laptop to a cluster's GPUs
  license: MIT
  license_file: LICENSE
