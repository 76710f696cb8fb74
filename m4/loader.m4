dnl What libhpcload needs. The CUDA toolkit is not among it: tests use it where it is installed.
AC_DEFUN([HPC_CHECK_LOADER], [
    AS_IF([test "x$enable_loader" != xno], [
        HPC_CHECK_DECODE
        AC_CHECK_LIB([dl], [dlopen], [AC_SUBST([DL_LIBS], [-ldl])])
        dnl A loader's threads may outlive a dlclose.
        HPC_LINKER_FLAG([NODELETE_LDFLAGS], [-Wl,-z,nodelete])
        AC_MSG_CHECKING([whether the linker takes version scripts])
        hpc_saved_ldflags=$LDFLAGS
        echo 'V { local: *; };' >conftest.map
        LDFLAGS="$LDFLAGS -shared -Wl,--version-script=conftest.map"
        AC_LINK_IFELSE([AC_LANG_PROGRAM()], [hpc_version_scripts=yes], [hpc_version_scripts=no])
        LDFLAGS=$hpc_saved_ldflags
        AC_MSG_RESULT([$hpc_version_scripts])
    ])
    AM_CONDITIONAL([HAVE_VERSION_SCRIPTS], [test "x$hpc_version_scripts" = xyes])
])
