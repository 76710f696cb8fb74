/* A pack as a catalog. */
#include "source/indexed/catalog.h"

#include <stdlib.h>
#include <string.h>

enum frame_state {
    FRAME_UNCHECKED,
    FRAME_SOUND,
    FRAME_DAMAGED,
};

struct pack_catalog {
    struct catalog base;
    struct pack *pack;
    atomic_uchar *frame_states; /* kept when thorough */
};

/* It holds the frame that it read last. */
struct frame_reader {
    struct pack_decoder *decoder;
    uint8_t *content;
    struct pack_frame frame;
};

static int list_page(void *pack, size_t number, struct member_table *table, struct error *err)
{
    struct pack_page page = {0};
    int rc = pack_page_load(pack, number, &page, err);
    for (size_t i = 0; i < page.count && !rc; i++)
        rc = member_table_add(table, &page.members[i], NULL, err);
    pack_page_free(&page);
    return rc;
}

static int list_one(const struct pack_catalog *self, const char *path, struct member_table *table,
                    struct error *err)
{
    struct pack_page page = {0};
    const struct member *found;
    int rc = pack_find(self->pack, path, &page, &found, err);
    if (!rc && found) {
        struct member member = *found;
        if (member.type == MEMBER_HARDLINK)
            member.type = MEMBER_FILE;
        rc = member_table_add(table, &member, NULL, err);
    }
    pack_page_free(&page);
    return rc;
}

static int list(struct catalog *catalog, struct member_table *table, struct error *err)
{
    const struct pack_catalog *self = (const struct pack_catalog *)catalog;
    const struct source_options *options = catalog->settings->options;
    if (options->only && !options->strip_components && !table->unfiltered)
        return list_one(self, options->only, table, err);
    return member_table_add_parts(table, pack_info(self->pack)->page_count, list_page, self->pack,
                                  catalog->threads, err);
}

/* After damage, whatever could be decoded is kept: each member's hash says if it is intact. */
static int decode_thoroughly(struct pack_catalog *self, struct frame_reader *reader, size_t number,
                             struct error *err)
{
    int rc = pack_frame_read(self->pack, reader->decoder, number, PACK_CHECK_FRAME, reader->content,
                             err);
    self->frame_states[number] = rc ? FRAME_DAMAGED : FRAME_SOUND;
    if (rc == ERR_DAMAGED)
        rc = pack_frame_read(self->pack, reader->decoder, number, PACK_CHECK_NOTHING,
                             reader->content, err);
    return rc == ERR_DAMAGED ? 0 : rc;
}

static int hold_frame(struct pack_catalog *self, struct frame_reader *reader, uint64_t position,
                      struct error *err)
{
    if (position - reader->frame.position < reader->frame.bytes)
        return 0;
    if (!reader->decoder)
        reader->decoder = pack_decoder_new();
    if (!reader->content)
        reader->content = calloc(1, pack_info(self->pack)->frame_bytes_limit);
    if (!reader->decoder || !reader->content)
        return error_set(err, ERR_NOMEM, "reading %s", self->base.input->name);

    size_t number = pack_frame_at(self->pack, position);
    struct pack_frame frame = pack_frame(self->pack, number);
    /* All of a stored frame that reaches the destination is covered by the members' hashes. */
    enum pack_check check = frame.stored ? PACK_CHECK_NOTHING : PACK_CHECK_FRAME;
    int rc = self->base.thorough ? decode_thoroughly(self, reader, number, err)
                                 : pack_frame_read(self->pack, reader->decoder, number, check,
                                                   reader->content, err);
    reader->frame = rc ? (struct pack_frame){0} : frame;
    return rc;
}

static int read_chunk(struct catalog *catalog, void *state, struct member_chunk *chunk,
                      struct error *err)
{
    struct frame_reader *reader = state;
    uint64_t position = chunk->row->member.position + chunk->offset;
    for (size_t done = 0; done < chunk->bytes;) {
        if (hold_frame((struct pack_catalog *)catalog, reader, position + done, err))
            return error_prefix(err, "cannot read %s", member_row_source_path(chunk->row));
        size_t from = position + done - reader->frame.position;
        size_t share = MIN_OF(chunk->bytes - done, reader->frame.bytes - from);
        if (share == chunk->bytes)
            chunk->data = reader->content + from;
        else
            memcpy(chunk->buffer + done, reader->content + from, share);
        done += share;
    }
    return 0;
}

static void release_reader(void *state)
{
    struct frame_reader *reader = state;
    pack_decoder_free(reader->decoder);
    free(reader->content);
}

static uint64_t extent_end(const struct catalog *catalog, uint64_t position)
{
    const struct pack *pack = catalog_pack(catalog);
    struct pack_frame frame = pack_frame(pack, pack_frame_at(pack, position));
    return frame.position + frame.bytes;
}

/* Frames that no member has led to hold only headers, padding or members that were replaced. */
static int audit(struct catalog *catalog, uint64_t *faults, struct error *err)
{
    struct pack_catalog *self = (struct pack_catalog *)catalog;
    struct frame_reader reader = {0};
    int rc = 0;
    for (size_t number = 0; number < pack_info(self->pack)->frame_count && !rc; number++) {
        if (self->frame_states[number] == FRAME_UNCHECKED &&
            !(rc = read_settings_check_cancel(catalog->settings, err)))
            rc = hold_frame(self, &reader, pack_frame(self->pack, number).position, err);
        if (!rc && self->frame_states[number] == FRAME_DAMAGED) {
            ++*faults;
            progress_notice(catalog->settings->progress, NOTICE_ERROR,
                            "%s is damaged: frame %zu fails its checksum", catalog->input->name,
                            number);
        }
    }
    release_reader(&reader);
    return rc;
}

static void release(struct catalog *catalog)
{
    struct pack_catalog *self = (struct pack_catalog *)catalog;
    pack_close(self->pack);
    free(self->frame_states);
}

static const struct catalog_methods methods = {
    .list = list,
    .reader_bytes = sizeof(struct frame_reader),
    .read = read_chunk,
    .reader_release = release_reader,
    .extent_end = extent_end,
    .audit = audit,
    .release = release,
    .hashed = true,
};

int catalog_open_pack(const struct read_settings *settings, const struct input *input,
                      struct catalog **out, struct error *err)
{
    int rc = catalog_new(&methods, sizeof(struct pack_catalog), settings, input, out, err);
    if (rc)
        return rc;
    struct pack_catalog *self = (struct pack_catalog *)*out;
    if ((rc = pack_open_input(input, &self->pack, err)))
        return rc;
    self->frame_states = calloc(pack_info(self->pack)->frame_count + 1, sizeof *self->frame_states);
    return self->frame_states ? 0 : error_set(err, ERR_NOMEM, "opening %s", input->name);
}

const struct pack *catalog_pack(const struct catalog *catalog)
{
    return catalog && catalog->methods == &methods ? ((const struct pack_catalog *)catalog)->pack
                                                   : NULL;
}
