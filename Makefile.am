ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -include config.h -I$(top_srcdir)/src -I$(top_srcdir)/include \
	$(ZSTD_CFLAGS) $(XXHASH_CFLAGS) $(LIBARCHIVE_CFLAGS) $(ZLIB_CFLAGS) $(LZMA_CFLAGS) \
	$(LIBSSH_CFLAGS) $(UTF8PROC_CFLAGS) $(JPEG_CFLAGS) $(DEFLATE_CFLAGS) $(WEBP_CFLAGS) \
	$(CMOCKA_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -ffunction-sections -fdata-sections $(WARN_CFLAGS)
AM_LDFLAGS = -pthread $(GC_LDFLAGS)

bin_PROGRAMS =
pkglibexec_PROGRAMS =
noinst_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_PROGRAMS =
check_LTLIBRARIES =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = CHANGELOG.md LICENSE README.md setup

include src/base/Makemodule.am
include src/os/Makemodule.am
include src/tree/Makemodule.am
include src/archive/Makemodule.am
if BUILD_CLI
include src/cli/Makemodule.am
include completions/Makemodule.am
endif
if BUILD_STAGE
include src/source/Makemodule.am
include src/stage/Makemodule.am
endif
if BUILD_SYNC
include src/ssh/Makemodule.am
include src/sync/Makemodule.am
include src/stage/static/Makemodule.am
endif
if BUILD_LOADER
include src/load/Makemodule.am
endif
include docs/Makemodule.am
include examples/demo/Makemodule.am
include tests/Makemodule.am
include packaging/Makemodule.am

# These folders go into the tarball whole, less what a build in the source tree leaves in them.
# `bench` alone would name the target below.
EXTRA_DIST += bench/. docs examples python tests tools
dist-hook:
	chmod -R u+w $(distdir)
	find $(distdir) \( -name .deps -o -name .libs -o -name .dirstamp -o -name '*.o' -o -name '*.l[ao]' \
		-o -name __pycache__ -o -name '.*_cache' -o -name '*.egg-info' -o -path '*/python/build' \) \
		-prune -exec rm -rf {} +
	cd $(distdir) && rm -f $(check_PROGRAMS) $(noinst_PROGRAMS)

.PHONY: bench
bench: all
	$${HPC_PYTHON:-python3} $(top_srcdir)/bench/run.py --build $(abs_top_builddir) $(ROWS)

clean-local:
	rm -rf test-logs
