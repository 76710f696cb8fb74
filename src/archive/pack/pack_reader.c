/* Opening a pack, and its index. */
#include "archive/pack/pack_format.h"

#include "base/cursor.h"
#include "base/path.h"

#include <stdlib.h>
#include <string.h>

int pack_blame(const struct pack *pack, struct error *err)
{
    if (err->code == ERR_DAMAGED) {
        error_prefix(err, "%s is damaged", pack->name);
        return error_hint(err, "copy or pack it again; `hpcstage verify` names the damaged "
                               "members, and `hpcstage extract --salvage` takes the others");
    }
    if (err->code == ERR_TOO_NEW) {
        error_prefix(err, "%s is too new", pack->name);
        return error_hint(err, "upgrade hpcstage, or unpack it with `tar --zstd -xf`");
    }
    return error_prefix(err, "%s", pack->name);
}

static int damaged(const struct pack *pack, const char *cause, struct error *err)
{
    error_record(err, ERR_DAMAGED, 0, "%s", cause);
    pack_blame(pack, err);
    return ERR_DAMAGED;
}

/* What the last bytes of the file say. `entries` is 0 if they are not the end of a seek table. */
struct tail {
    uint32_t entries;
    uint64_t table_offset, root_bytes;
};

static int read_tail(const struct input *input, struct tail *tail, struct error *err)
{
    uint8_t bytes[PACK_SEEK_ENTRY_BYTES + PACK_SEEK_FOOTER_BYTES];
    *tail = (struct tail){0};
    if (input->bytes < sizeof bytes)
        return 0;
    int rc = input_read(input, input->bytes - sizeof bytes, bytes, sizeof bytes, err);
    if (rc)
        return rc;

    struct cursor in = cursor_over(bytes, sizeof bytes);
    uint64_t root_bytes = cursor_u32(&in), root_content = cursor_u32(&in);
    uint64_t entries = cursor_u32(&in), descriptor = cursor_u8(&in);
    uint64_t table_bytes =
        PACK_SKIPPABLE_HEADER_BYTES + entries * PACK_SEEK_ENTRY_BYTES + PACK_SEEK_FOOTER_BYTES;
    if (cursor_u32(&in) == PACK_MAGIC_SEEK_FOOTER && !descriptor && !root_content &&
        root_bytes >= PACK_SKIPPABLE_HEADER_BYTES + PACK_SIGNATURE_BYTES &&
        root_bytes <= PACK_ROOT_LIMIT_BYTES && table_bytes + root_bytes <= input->bytes)
        *tail = (struct tail){(uint32_t)entries, input->bytes - table_bytes, root_bytes};
    return 0;
}

/* A file that ends within the lead counts too, once it has begun the second frame. */
static int has_lead(const struct input *input, bool *found, struct error *err)
{
    uint8_t lead[PACK_LEAD_BYTES];
    size_t bytes = MIN_OF(sizeof lead, input->bytes);
    int rc = input_read(input, 0, lead, bytes, err);
    *found = !rc && bytes > PACK_LEAD_EMPTY_FRAME_BYTES && !memcmp(lead, PACK_LEAD, bytes);
    return rc;
}

int pack_detect(const struct input *input, bool *is_pack, struct error *err)
{
    struct tail tail = {0};
    int rc = has_lead(input, is_pack, err);
    if (!rc && !*is_pack)
        rc = read_tail(input, &tail, err);
    if (rc || !tail.entries)
        return rc;

    uint8_t signature[PACK_SIGNATURE_BYTES];
    uint64_t offset = tail.table_offset - tail.root_bytes + PACK_SKIPPABLE_HEADER_BYTES;
    rc = input_read(input, offset, signature, sizeof signature, err);
    *is_pack = !rc && !memcmp(signature, PACK_SIGNATURE, sizeof signature);
    return rc;
}

static int load_root(struct pack *pack, const struct tail *tail, struct error *err)
{
    pack->root_frame = malloc(tail->root_bytes);
    if (!pack->root_frame)
        return error_set(err, ERR_NOMEM, "opening %s", pack->name);
    int rc = input_read(&pack->input, tail->table_offset - tail->root_bytes, pack->root_frame,
                        tail->root_bytes, err);
    if (!rc && pack_root_decode(pack->root_frame, tail->root_bytes, &pack->root, err))
        rc = pack_blame(pack, err);
    return rc;
}

/* Fills in `starts` from the entries of `count` frames. Returns whether they are all sound. */
static bool place_frames(struct pack *pack, struct cursor *entries, size_t count)
{
    struct pack_info *info = &pack->info;
    pack->starts[0] = (struct pack_start){.offset = PACK_LEAD_BYTES};
    for (size_t i = 0; i < count; i++) {
        size_t encoded = cursor_u32(entries), content = cursor_u32(entries);
        bool is_data = i < info->frame_count;
        if (!encoded || encoded > PACK_FRAME_LIMIT_BYTES || content > PACK_FRAME_LIMIT_BYTES ||
            is_data != (content != 0))
            return false;
        pack->starts[i + 1].offset = pack->starts[i].offset + encoded;
        pack->starts[i + 1].position = pack->starts[i].position + content;
        info->frame_bytes_limit = MAX_OF(info->frame_bytes_limit, content);
        if (is_data && pack_frame(pack, i).stored) {
            if (encoded != frame_stored_bytes(content))
                return false;
            info->stored_bytes += content;
        }
    }
    info->tar_bytes = pack->starts[count].position;
    return true;
}

static bool decode_seek_table(struct pack *pack, const struct tail *tail, const uint8_t *table,
                              size_t bytes)
{
    struct cursor in = cursor_over(table, bytes);
    uint32_t magic = cursor_u32(&in), payload_bytes = cursor_u32(&in);
    if (magic != PACK_MAGIC_SEEK_TABLE ||
        payload_bytes != in.left + PACK_SEEK_ENTRY_BYTES + PACK_SEEK_FOOTER_BYTES ||
        hash64(in.at, in.left) != pack->root.seek_hash)
        return false;

    size_t count = tail->entries - PACK_LEAD_FRAMES - 1;
    cursor_bytes(&in, PACK_LEAD_FRAMES * PACK_SEEK_ENTRY_BYTES);
    return place_frames(pack, &in, count) && pack->root.totals.bytes <= pack->info.tar_bytes &&
           pack->starts[count].offset == tail->table_offset - tail->root_bytes;
}

static int load_seek_table(struct pack *pack, const struct tail *tail, struct error *err)
{
    static const char cause[] = "its frames are not where its index says";

    /* Ignorable features may add skippable frames after the pages. */
    if (tail->entries < PACK_LEAD_FRAMES + pack->root.frame_count + pack->root.page_count + 1)
        return damaged(pack, cause, err);

    size_t bytes =
        PACK_SKIPPABLE_HEADER_BYTES + (size_t)(tail->entries - 1) * PACK_SEEK_ENTRY_BYTES;
    uint8_t *table = malloc(bytes);
    pack->starts = calloc(tail->entries, sizeof *pack->starts);
    int rc = table && pack->starts ? input_read(&pack->input, tail->table_offset, table, bytes, err)
                                   : error_set(err, ERR_NOMEM, "opening %s", pack->name);
    if (!rc && !decode_seek_table(pack, tail, table, bytes))
        rc = damaged(pack, cause, err);
    free(table);
    return rc;
}

static int load(struct pack *pack, struct error *err)
{
    bool is_pack, lead_intact;
    struct tail tail;
    int rc = pack_detect(&pack->input, &is_pack, err);
    if (rc)
        return rc;
    if (!is_pack) {
        error_record(err, ERR_UNSUPPORTED, 0, "%s is not a pack", pack->name);
        return error_hint(err, "`hpcstage pack` makes one from a folder or any archive");
    }
    if ((rc = read_tail(&pack->input, &tail, err)))
        return rc;
    if (!tail.entries)
        return damaged(pack, "it is cut short, or its last bytes are wrong", err);
    if ((rc = load_root(pack, &tail, err)) || (rc = has_lead(&pack->input, &lead_intact, err)))
        return rc;
    if (!lead_intact)
        return damaged(pack, "its first bytes are wrong", err);

    const struct pack_root *root = &pack->root;
    const struct pack_totals *totals = &root->totals;
    pack->info = (struct pack_info){
        .name = pack->name,
        .version = root->version,
        .level = root->level,
        .totals = *totals,
        .members = totals->files + totals->folders + totals->symlinks + totals->hardlinks,
        .identity = root->identity,
        .root_hash = root->hash,
        .top = root->top,
        .page_count = root->page_count,
        .frame_count = root->frame_count,
        .pack_bytes = pack->input.bytes,
    };
    return load_seek_table(pack, &tail, err);
}

int pack_open_input(const struct input *input, struct pack **out, struct error *err)
{
    struct pack *pack = calloc(1, sizeof *pack);
    if (!pack)
        return error_set(err, ERR_NOMEM, "opening %s", input->name);
    pack->input = *input;
    pack->input.name = pack->name = strdup(input->name);

    int rc = pack->name ? load(pack, err) : error_set(err, ERR_NOMEM, "opening %s", input->name);
    if (rc)
        pack_close(pack);
    else
        *out = pack;
    return rc;
}

void pack_close(struct pack *pack)
{
    if (!pack)
        return;
    free(pack->name);
    free(pack->root_frame);
    free(pack->root.pages);
    free(pack->starts);
    free(pack);
}

const struct pack_info *pack_info(const struct pack *pack)
{
    return &pack->info;
}

static bool page_fits_root(const struct pack_root *root, size_t number,
                           const struct pack_page *page)
{
    const struct pack_page_ref *ref = &root->pages[number];
    const char *first = page->members[0].path, *last = page->members[page->count - 1].path;
    return page->count == ref->members && !strcmp(first, ref->first) &&
           path_within(first, root->top) && path_within(last, root->top) &&
           (number + 1 == root->page_count || path_compare(last, ref[1].first) < 0);
}

static int decode_page(const struct pack *pack, size_t number, const uint8_t *frame, size_t bytes,
                       struct pack_page *page, struct error *err)
{
    if (hash64(frame, bytes) != pack->root.pages[number].hash)
        return damaged(pack, "a page of its index fails its checksum", err);
    if (pack_page_decode(frame, bytes, pack->info.tar_bytes, page, err))
        return pack_blame(pack, err);
    if (!page_fits_root(&pack->root, number, page))
        return damaged(pack, "a page of its index disagrees with the root", err);
    return 0;
}

int pack_page_load(const struct pack *pack, size_t number, struct pack_page *page,
                   struct error *err)
{
    const struct pack_start *start = &pack->starts[pack->info.frame_count + number];
    size_t bytes = start[1].offset - start->offset;
    uint8_t *frame = malloc(bytes);
    int rc = frame ? input_read(&pack->input, start->offset, frame, bytes, err)
                   : error_set(err, ERR_NOMEM, "loading the index of %s", pack->name);
    if (!rc)
        rc = decode_page(pack, number, frame, bytes, page, err);
    if (rc)
        pack_page_free(page);
    free(frame);
    return rc;
}

static int compare_path_to_member(const void *path, const void *member)
{
    return path_compare(path, ((const struct member *)member)->path);
}

int pack_find(const struct pack *pack, const char *path, struct pack_page *page,
              const struct member **out, struct error *err)
{
    size_t low = 0, high = pack->root.page_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (path_compare(pack->root.pages[middle].first, path) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    *out = NULL;
    if (!low)
        return 0;
    int rc = pack_page_load(pack, low - 1, page, err);
    if (!rc)
        *out = bsearch(path, page->members, page->count, sizeof **out, compare_path_to_member);
    return rc;
}
