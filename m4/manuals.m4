dnl Manual pages are installed if the tarball brought them, or lowdown can make them.
AC_DEFUN([HPC_CHECK_MANUALS], [
    AC_CHECK_PROGS([LOWDOWN], [lowdown], [false])
    AM_CONDITIONAL([HAVE_MANUALS], [test "$LOWDOWN" != false || test -f "$srcdir/man/hpcsync.1"])
])
