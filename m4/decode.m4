dnl The image codecs. Decoding only part of a JPEG is libjpeg-turbo's extension, since 1.5.
AC_DEFUN([HPC_CHECK_DECODE], [
    HPC_NEED_MODULE([DEFLATE], [libdeflate], [libdeflate-dev], [libdeflate-devel], [libdeflate])
    HPC_NEED_MODULE([WEBP], [libwebp], [libwebp-dev], [libwebp-devel], [libwebp])
    hpc_jpeg_crops=no
    PKG_CHECK_MODULES([JPEG], [libjpeg], [
        hpc_saved_libs=$LIBS
        LIBS="$JPEG_LIBS $LIBS"
        AC_CHECK_FUNC([jpeg_crop_scanline], [hpc_jpeg_crops=yes])
        LIBS=$hpc_saved_libs
    ], [:])
    AS_IF([test $hpc_jpeg_crops = no],
        [HPC_MISSING([libjpeg-turbo >= 1.5], [libjpeg-dev], [libjpeg-turbo-devel], [libjpeg-turbo])])
])
