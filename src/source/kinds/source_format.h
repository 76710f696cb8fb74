/* What a file is, from its first bytes, and what its name claims that it is. */
#ifndef HPC_SNIFF_H
#define HPC_SNIFF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SNIFF_BYTES 512

enum format {
    FORMAT_NONE,
    FORMAT_TAR,
    FORMAT_ZIP,
    FORMAT_7Z,
    /* From here on: compression, with a tar or anything else inside. */
    FORMAT_PACK,
    FORMAT_GZIP,
    FORMAT_ZSTD,
    FORMAT_XZ,
    FORMAT_BZIP2,
    FORMAT_LZ4,
    FORMAT_LZIP,
    FORMAT_COMPRESS,
};

/* Give it SNIFF_BYTES, or all that there are. A zip that torch.save wrote is FORMAT_NONE. */
enum format sniff(const uint8_t *data, size_t bytes);

/* "zip", "pack"; for other compression, the name of a tar within it: "tar.gz". */
const char *sniff_format_name(enum format format);

/* The length of the suffix that names an archive, such as ".tar.gz"; else 0. */
size_t sniff_archive_suffix(const char *path);
/* Whether the name is that of a data file which is a zip inside: ".npz", ".pt". */
bool sniff_is_data_name(const char *path);

#endif
