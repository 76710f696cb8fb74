dnl What libhpcload needs. The CUDA toolkit is not among it.
AC_DEFUN([HPC_CHECK_LOADER], [
    AS_IF([test "x$enable_loader" != xno], [
        HPC_NEED_MODULE([JPEG], [libjpeg], [libjpeg-dev], [libjpeg-turbo-devel], [libjpeg-turbo])
        HPC_NEED_MODULE([SPNG], [spng], [libspng-dev], [libspng-devel], [libspng])
        AC_CHECK_LIB([dl], [dlopen], [AC_SUBST([DL_LIBS], [-ldl])])
    ])
])
