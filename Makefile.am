ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -include config.h -I$(top_srcdir)/src -I$(top_srcdir)/include \
	$(ZSTD_CFLAGS) $(XXHASH_CFLAGS) $(LIBARCHIVE_CFLAGS) $(ZLIB_CFLAGS) $(ISAL_CFLAGS) \
	$(LIBSSH_CFLAGS) $(UTF8PROC_CFLAGS) $(JPEG_CFLAGS) $(DEFLATE_CFLAGS) $(CMOCKA_CFLAGS)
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
EXTRA_DIST = LICENSE

include src/base/Makemodule.am
include src/tree/Makemodule.am
include src/pack/Makemodule.am
if BUILD_CLI
include src/cli/Makemodule.am
endif
if BUILD_STAGE
include src/stage/Makemodule.am
endif
if BUILD_SYNC
include src/sync/Makemodule.am
endif
if BUILD_LOADER
include src/load/Makemodule.am
endif
include tests/Makemodule.am
