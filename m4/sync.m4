dnl What hpcsync and its agent need.
AC_DEFUN([HPC_CHECK_SYNC], [
    HPC_NEED_MODULE([LIBSSH], [libssh >= 0.9.0], [libssh-dev], [libssh-devel], [libssh])
    HPC_NEED_MODULE([UTF8PROC], [libutf8proc], [libutf8proc-dev], [utf8proc-devel], [utf8proc])
    AC_CHECK_LIB([rsync], [rs_sig_args], [AC_SUBST([RSYNC_LIBS], [-lrsync])],
        [HPC_MISSING([librsync >= 2.2], [librsync-dev], [librsync-devel], [librsync])])
    AC_DEFINE([HAVE_SYNC_LIBRARIES], [1],
        [Define with librsync and utf8proc. hpcstage, which shares the engine, needs neither.])

    dnl The agent has to run on any cluster, so it is static. Sanitizers and macOS cannot link so.
    dnl It is stripped, because it is uploaded.
    AC_ARG_ENABLE([static-agent], [AS_HELP_STRING([--disable-static-agent],
        [link hpcsync-agent dynamically: it then runs only on hosts like this one])])
    AS_CASE([$host_os], [linux*], [], [enable_static_agent=no])
    AGENT_LIBS="$RSYNC_LIBS $ZSTD_LIBS $XXHASH_LIBS"
    AS_IF([test "x$enable_static_agent" != xno], [
        AC_MSG_CHECKING([for the libraries of a static agent])
        hpc_saved_libs=$LIBS
        for hpc_blake2 in "" -lb2 "-lb2 -lgomp"; do
            LIBS="-static $RSYNC_LIBS $hpc_blake2 $ZSTD_LIBS $XXHASH_LIBS -pthread -lm"
            AC_LINK_IFELSE([AC_LANG_PROGRAM(
                    [[char rs_sig_begin(void), ZSTD_compress(void), XXH3_64bits(void);]],
                    [[return rs_sig_begin() + ZSTD_compress() + XXH3_64bits();]])],
                [AGENT_LDFLAGS="-all-static -Wl,-s" AGENT_LIBS=${LIBS#-static}; break])
        done
        LIBS=$hpc_saved_libs
        AS_IF([test -n "$AGENT_LDFLAGS"], [AC_MSG_RESULT([$AGENT_LIBS])], [
            AC_MSG_RESULT([no])
            HPC_MISSING([static libc, librsync, zstd and xxHash, or --disable-static-agent],
                [libb2-dev], [glibc-static libzstd-static], [zstd-static])
        ])
    ])
    AC_SUBST([AGENT_LDFLAGS])
    AC_SUBST([AGENT_LIBS])
])
