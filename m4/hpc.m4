dnl Helpers for configure.ac. Missing packages are collected, so that one run names them all.

dnl HPC_PART(name, description): --disable-NAME and the conditional BUILD_NAME.
AC_DEFUN([HPC_PART], [
    AC_ARG_ENABLE([$1], [AS_HELP_STRING([--disable-$1], [do not build $2])])
    AM_CONDITIONAL([BUILD_]m4_toupper([$1]), [test "x$enable_$1" != xno])
])

dnl HPC_MISSING(what, apt package, dnf package, brew or conda package)
AC_DEFUN([HPC_MISSING], [hpc_missing="$hpc_missing
  $1 (apt: $2; dnf: $3; brew or conda: $4)"])

dnl HPC_NEED_MODULE(PREFIX, pkg-config module, apt package, dnf package, brew or conda package)
AC_DEFUN([HPC_NEED_MODULE], [PKG_CHECK_MODULES([$1], [$2], [], [HPC_MISSING([$2], [$3], [$4], [$5])])])

AC_DEFUN([HPC_STOP_IF_MISSING], [
    AS_IF([test -n "$hpc_missing"], [AC_MSG_ERROR([these packages are missing:$hpc_missing
Install them, or drop a part with --disable-sync, --disable-stage or --disable-loader.])])
])

dnl HPC_LINKER_FLAG(VARIABLE, flag): substitutes the flag if the linker takes it, else nothing.
AC_DEFUN([HPC_LINKER_FLAG], [
    AC_MSG_CHECKING([whether the linker takes $2])
    hpc_saved_ldflags=$LDFLAGS
    LDFLAGS="$LDFLAGS $2"
    AC_LINK_IFELSE([AC_LANG_PROGRAM()], [$1="$2"; AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
    LDFLAGS=$hpc_saved_ldflags
    AC_SUBST([$1])
])
