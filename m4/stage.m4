dnl What the hpcstage command needs.
AC_DEFUN([HPC_CHECK_STAGE], [
    HPC_NEED_MODULE([LIBARCHIVE], [libarchive >= 3.3.3], [libarchive-dev], [libarchive-devel],
        [libarchive])
    AC_CHECK_LIB([iconv], [iconv_open], [ICONV_LIBS=-liconv],
        [AC_CHECK_LIB([iconv], [libiconv_open], [ICONV_LIBS=-liconv])])
    AC_SUBST([ICONV_LIBS])
    HPC_NEED_MODULE([ZLIB], [zlib], [zlib1g-dev], [zlib-devel], [zlib])
    HPC_NEED_MODULE([DEFLATE], [libdeflate], [libdeflate-dev], [libdeflate-devel], [libdeflate])
    HPC_NEED_MODULE([LZMA], [liblzma], [liblzma-dev], [xz-devel], [xz or liblzma-devel])
    AC_CHECK_HEADER([bzlib.h], [], [HPC_MISSING([libbz2], [libbz2-dev], [bzip2-devel], [bzip2])])
])
