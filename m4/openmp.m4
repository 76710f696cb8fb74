dnl Sets OPENMP_CFLAGS and OPENMP_LIBS. Apple's clang refuses -fopenmp, yet its front end takes the
dnl flag, and the run time is then a library like any other.
AC_DEFUN([HPC_CHECK_OPENMP], [
    AC_OPENMP
    AS_IF([test "x$ac_cv_prog_c_openmp" = xunsupported], [
        AC_MSG_CHECKING([for OpenMP through -Xpreprocessor])
        hpc_saved_cppflags=$CPPFLAGS hpc_saved_libs=$LIBS
        CPPFLAGS="$CPPFLAGS -Xpreprocessor -fopenmp" LIBS="-lomp $LIBS"
        AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <omp.h>]], [[return omp_get_num_threads() + _OPENMP;]])],
            [AC_MSG_RESULT([yes]); OPENMP_LIBS=-lomp],
            [AC_MSG_RESULT([no]); CPPFLAGS=$hpc_saved_cppflags
             HPC_MISSING([OpenMP], [libomp-dev], [libgomp], [libomp])])
        LIBS=$hpc_saved_libs
    ])
    AC_SUBST([OPENMP_LIBS])
])
