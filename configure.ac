AC_PREREQ([2.69])
AC_INIT([hpcstage], [0.2.0])
AC_CONFIG_SRCDIR([src/base/error.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.13 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

HPC_PART([sync], [hpcsync and its agent])
HPC_PART([stage], [the hpcstage command])
HPC_PART([loader], [libhpcload])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
WARN_CFLAGS="-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla"
WARN_CFLAGS="$WARN_CFLAGS -Wno-format-nonliteral -Wno-missing-field-initializers"
AS_IF([test "x$enable_werror" = xyes], [WARN_CFLAGS="$WARN_CFLAGS -Werror"])
AC_SUBST([WARN_CFLAGS])

HPC_LINKER_FLAG([GC_LDFLAGS], [-Wl,--gc-sections])
AC_SEARCH_LIBS([iconv_open], [iconv])
HPC_NEED_MODULE([ZSTD], [libzstd >= 1.4.0], [libzstd-dev], [libzstd-devel], [zstd])
HPC_NEED_MODULE([XXHASH], [libxxhash >= 0.8.0], [libxxhash-dev], [xxhash-devel], [xxhash])

AS_IF([test "x$enable_sync$enable_stage" != xnono], [HPC_CHECK_OPENMP])
AM_CONDITIONAL([BUILD_CLI], [test "x$enable_sync$enable_stage" != xnono])

AS_IF([test "x$enable_sync" != xno], [HPC_CHECK_SYNC])
AS_IF([test "x$enable_stage" != xno], [HPC_CHECK_STAGE])
HPC_CHECK_LOADER
HPC_CHECK_STATIC_STAGE
HPC_CHECK_MANUALS

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "x$have_cmocka" = xyes])

HPC_STOP_IF_MISSING
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
