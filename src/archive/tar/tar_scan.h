/* Lists a plain tar (v7, ustar, GNU, pax; concatenated too) from its headers, so that its members
 * can then be read in any order. */
#pragma once

#include "archive/input.h"
#include "archive/member_table.h"

#define TAR_BLOCK_BYTES 512

/* Whether this block is a tar header with a right checksum. */
bool tar_is_header(const uint8_t block[TAR_BLOCK_BYTES]);

/* Gets each member in the archive's order, duplicates included; a nonzero return ends the scan.
 * Names are as written (see path_tidy and path_fault), and last only for the call. `position` is
 * the content's offset in the input, `hash` is 0, and a hard link has no size or position. */
typedef int tar_visit(void *context, const struct member *member, struct error *err);

/* ERR_DAMAGED for a bad header, or a tar cut short, even between members. ERR_UNSUPPORTED for a
 * sparse member, whose content is not one range. */
int tar_scan(const struct input *input, tar_visit *visit, void *context, struct error *err);
/* The error for a tar whose members are whole but which has no end blocks. `is_plain_file` says
 * which remedy applies. */
int tar_refuse_without_end(const char *name, bool is_plain_file, struct error *err);
bool tar_ended_between_members(const struct error *err);
/* ERR_DAMAGED if a plain tar from `start` to `end` has more zeros after its members than filling up
 * a record explains: a download into a preallocated file stopped there. `input` may be NULL. */
int tar_check_padding(const char *name, const struct input *input, uint64_t start,
                      uint64_t members_end, uint64_t end, struct error *err);

/* Of a later volume from `tar -M`, whose first block is `head`: the size of the headers before the
 * rest of the member that it continues. Else 0. */
uint64_t tar_volume_lead_bytes(const struct input *input, const uint8_t head[TAR_BLOCK_BYTES]);

/* Adds each member to the table, which the caller then finishes. */
int tar_list(const struct input *input, struct member_table *table, struct error *err);
