dnl What the hpcstage command needs.
AC_DEFUN([HPC_CHECK_STAGE], [
    HPC_NEED_MODULE([LIBARCHIVE], [libarchive >= 3.3.3], [libarchive-dev], [libarchive-devel],
        [libarchive])
    AC_CHECK_LIB([iconv], [iconv_open], [ICONV_LIBS=-liconv],
        [AC_CHECK_LIB([iconv], [libiconv_open], [ICONV_LIBS=-liconv])])
    AC_SUBST([ICONV_LIBS])
    HPC_NEED_MODULE([ZLIB], [zlib], [zlib1g-dev], [zlib-devel], [zlib])
    AC_ARG_WITH([isal], [AS_HELP_STRING([--without-isal], [read gzip with zlib, which is slower])])
    AS_IF([test "x$with_isal" != xno], [
        PKG_CHECK_MODULES([ISAL], [libisal],
            [AC_DEFINE([HAVE_ISAL], [1], [Define to read gzip through ISA-L.])],
            [AC_MSG_WARN([ISA-L (libisal-dev) is missing, so gzip will be read by the slower zlib])])
    ])
])
