/* Whole members of a zip or an .npz, stored or deflated. Errors leave the name to the caller. */
#pragma once

#include "archive/zip/zip_directory.h"

/* One thread's memory. Zero-initialise it. */
struct zip_member_reader {
    struct input_window window;
    struct libdeflate_decompressor *inflater;
};

void zip_member_reader_free(struct zip_member_reader *reader);

/* Refuses a member that cannot be read, or that claims more than its bytes can hold. */
int zip_member_check(const struct zip_entry *entry, struct error *err);

/* Writes entry->size bytes of a checked member, and checks their CRC. */
int zip_member_read(struct zip_member_reader *reader, const struct input *zip,
                    const struct zip_entry *entry, void *out, struct error *err);

/* The array that numpy.savez stored as `name`. Without one, or for NULL, the error lists them. */
int zip_member_find_array(const struct zip_directory *directory, const char *name,
                          const struct zip_entry **out, struct error *err);
