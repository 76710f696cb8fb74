/* The table of archive formats and compressions: how each is recognised, and what reads it. */
#pragma once

#include "source/indexed/catalog.h"
#include "source/serial/member_stream.h"

#define SOURCE_FORMAT_HEAD_BYTES 512

/* The lists end with NULL. */
struct source_format {
    const char *name;        /* for a compression, that of a tar within it: "tar.gz" */
    const char *suffixes[5]; /* in any letter case */
    const char *magics[5];   /* it starts with one of these, if there are any, */
    bool (*matches)(const uint8_t *head, size_t bytes); /* and passes this, if there is one */

    /* It is read in parallel through a catalog, or else member by member, */
    int (*open_catalog)(const struct read_settings *settings, const struct input *input,
                        struct catalog **out, struct error *err);
    int (*open_stream)(struct byte_stream *in, struct member_stream **out, struct error *err);
    /* or it is a compression, with a tar or any other format inside. */
    int (*decode)(struct byte_stream **in, struct error *err);
    /* Of a compression: how many decoded bytes its checksum shows to be all that were written. */
    uint64_t (*vouches_for)(const uint8_t *head, size_t bytes);

    const char *needs_suffix; /* where the magic is so short that it turns up in data by chance */
};

/* The rows that have rules of their own. */
extern const struct source_format format_tar, format_pack, format_zip, format_rar;

/* By SOURCE_FORMAT_HEAD_BYTES, or all that there are. NULL if it is no archive. */
const struct source_format *source_format_of(const uint8_t *head, size_t bytes);
/* Likewise, whether torch.save wrote it. Such files are often named .tar or .zip. */
bool source_format_is_torch(const uint8_t *head, size_t bytes);

/* The length of the suffix that names an archive, such as ".tar.gz"; else 0. */
size_t source_format_suffix(const char *path);
/* Whether the name is that of a data file which is a zip inside: ".npz", ".pt". */
bool source_format_is_data(const char *path);
