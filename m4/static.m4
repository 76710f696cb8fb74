dnl hpcstage-static, which `hpcsync install` puts on a cluster. Everything else works without it,
dnl so it is built only where its libraries have static forms.
AC_DEFUN([HPC_CHECK_STATIC_STAGE], [
    AS_IF([test "x$enable_sync" != xno && test "x$enable_stage" != xno &&
           test "x$enable_static_agent" != xno], [
        AC_MSG_CHECKING([for the libraries of a static hpcstage])
        hpc_saved_libs=$LIBS
        hpc_static_libs=`$PKG_CONFIG --static --libs libarchive libdeflate liblzma zlib libzstd libxxhash libutf8proc 2>/dev/null`
        dnl librsync's libb2 comes first, or libarchive would bring its own under the same names.
        dnl It never calls them, since it is shown no RAR's hashes.
        hpc_static_libs="$AGENT_LIBS $hpc_static_libs"
        LIBS="-static $OPENMP_CFLAGS $hpc_static_libs -pthread"
        AC_LINK_IFELSE([AC_LANG_PROGRAM(
                [[char archive_read_support_format_7zip(void), archive_read_support_filter_lz4(void);
                  char archive_read_support_format_zip(void), omp_get_max_threads(void);
                  char utf8proc_version(void);]],
                [[return archive_read_support_format_7zip() + archive_read_support_filter_lz4() +
                         archive_read_support_format_zip() + omp_get_max_threads() +
                         utf8proc_version();]])],
            [STATIC_STAGE_LIBS=$hpc_static_libs])
        LIBS=$hpc_saved_libs
        AC_MSG_RESULT([${STATIC_STAGE_LIBS:-no}])
        AS_IF([test -z "$STATIC_STAGE_LIBS"], [AC_MSG_WARN([hpcsync install will have no hpcstage to
send: that needs a static libarchive (apt: libacl1-dev libbz2-dev libdeflate-dev liblz4-dev liblzma-dev libxml2-dev nettle-dev)])])
    ])
    dnl For a program that the build runs.
    AS_IF([test "x$cross_compiling" = xyes], [: "${CC_FOR_BUILD:=cc}"], [: "${CC_FOR_BUILD:=$CC}"])
    AC_SUBST([CC_FOR_BUILD])
    AC_SUBST([STATIC_STAGE_LIBS])
    AM_CONDITIONAL([BUILD_STATIC_STAGE], [test -n "$STATIC_STAGE_LIBS"])
])
