# For rattler-build, from an unpacked bundle with librsync's source in it: see packaging/release.
package:
  name: hpcstage
  version: ${{ env.get("HPC_VERSION") }}

source:
  path: ../..
  use_gitignore: false

build:
  number: 0
  # The static programs are sent to clusters as they are.
  dynamic_linking:
    binary_relocation: [bin/*, lib/*]
  script:
    # conda-forge has no librsync. Linked statically, ours cannot clash with another channel's.
    - mkdir librsync && tar -xf librsync_*.tar.gz -C librsync --strip-components 1
    - cmake $CMAKE_ARGS -S librsync -B librsync/build -DCMAKE_BUILD_TYPE=Release
      -DBUILD_SHARED_LIBS=OFF -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DBUILD_RDIFF=OFF
    - make -C librsync/build -j "$CPU_COUNT" rsync
    - ./configure --prefix="$PREFIX" --disable-static-agent --disable-dependency-tracking
      CPPFLAGS="$CPPFLAGS -isystem $PWD/librsync/src" LDFLAGS="$LDFLAGS -L$PWD/librsync/build"
    - make -j "$CPU_COUNT"
    - make install
    # This agent would need conda's libraries on the cluster. The bundle's need none.
    - rm "$PREFIX/libexec/hpcstage/hpcsync-agent"
    - rm -r "$PREFIX/lib/libhpcload.la" "$PREFIX/share/modulefiles"
    # The LGPL asks for the library's source, and for the means to link another in its place.
    - mkdir -p "$PREFIX/share/hpcstage/source"
    - cp librsync_*.tar.gz hpcstage-*.tar.gz "$PREFIX/share/hpcstage/source"

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ stdlib("c") }}
    - cmake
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
    - liblzma-devel
    - libssh
    - libutf8proc
    - libwebp-base
    - xxhash
    - zlib
    - zstd

tests:
  - script:
      - bash tests/ship/try-install "$PREFIX"
    files:
      source: [tests/ship/, tests/support/]
    requirements:
      run: [c-compiler, diffutils, pkg-config]

about:
  summary: Carry code and training data from a laptop to a cluster's GPUs
  license: MIT AND LGPL-2.1-or-later
  license_file: [LICENSE, librsync/COPYING, prebuilt/licenses/]
