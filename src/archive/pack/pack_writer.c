#include "archive/pack/pack_writer.h"

#include "archive/pack/pack_format.h"
#include "archive/tar/tar_header.h"
#include "base/path.h"
#include "os/thread.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

enum {
    /* A frame is stored unless zstd saves more than one part in this many. */
    WORTHWHILE_SAVING = 25,
    PAGE_TEXT_BYTES = 1 << 20,
};

struct encoded_frame {
    struct buf bytes;
    size_t content_bytes; /* 0 in an empty slot */
    bool stored;
};

struct pack_encoder {
    ZSTD_CCtx *zstd;
    struct encoded_frame frame;
};

struct pack_writer {
    pack_output *output;
    void *context;
    int level;

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t advanced;
    struct encoded_frame *parked; /* frame n waits in slot n % window for its offset */
    size_t window;
    uint64_t frames_placed, offset, tar_bytes, stored_bytes;
    struct buf seek_entries, stored_bits;
    bool aborted;
};

/* Gives a frame the next place in the file. */
static uint64_t place(struct pack_writer *writer, size_t bytes, size_t content_bytes)
{
    buf_put_u32(&writer->seek_entries, (uint32_t)bytes);
    buf_put_u32(&writer->seek_entries, (uint32_t)content_bytes);
    writer->tar_bytes += content_bytes;
    writer->offset += bytes;
    return writer->offset - bytes;
}

static uint64_t place_data(struct pack_writer *writer, const struct encoded_frame *frame)
{
    uint64_t number = writer->frames_placed++;
    if (number % 8 == 0)
        buf_put_u8(&writer->stored_bits, 0);
    if (frame->stored && !writer->stored_bits.failed) {
        writer->stored_bits.data[number / 8] |= 1u << number % 8;
        writer->stored_bytes += frame->content_bytes;
    }
    return place(writer, frame->bytes.len, frame->content_bytes);
}

int pack_writer_new(pack_output *output, void *context, int level, size_t window,
                    struct pack_writer **out, struct error *err)
{
    struct pack_writer *writer = malloc(sizeof *writer);
    struct encoded_frame *parked = calloc(window, sizeof *parked);
    if (!writer || !parked) {
        free(writer);
        free(parked);
        return error_set(err, ERR_NOMEM, "starting a pack");
    }
    *writer = (struct pack_writer){
        .output = output,
        .context = context,
        .level = level,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .advanced = PTHREAD_COND_INITIALIZER,
        .parked = parked,
        .window = window,
    };
    place(writer, PACK_LEAD_EMPTY_FRAME_BYTES, 0);
    place(writer, PACK_LEAD_BYTES - PACK_LEAD_EMPTY_FRAME_BYTES, 0);
    int rc = output(context, 0, PACK_LEAD, PACK_LEAD_BYTES, err);
    if (rc)
        pack_writer_free(writer);
    else
        *out = writer;
    return rc;
}

void pack_writer_free(struct pack_writer *writer)
{
    if (!writer)
        return;
    for (size_t i = 0; i < writer->window; i++)
        buf_free(&writer->parked[i].bytes);
    free(writer->parked);
    buf_free(&writer->seek_entries);
    buf_free(&writer->stored_bits);
    pthread_mutex_destroy(&writer->lock);
    pthread_cond_destroy(&writer->advanced);
    free(writer);
}

struct pack_encoder *pack_encoder_new(void)
{
    struct pack_encoder *encoder = calloc(1, sizeof *encoder);
    if (encoder && !(encoder->zstd = ZSTD_createCCtx())) {
        free(encoder);
        return NULL;
    }
    return encoder;
}

void pack_encoder_free(struct pack_encoder *encoder)
{
    if (!encoder)
        return;
    ZSTD_freeCCtx(encoder->zstd);
    buf_free(&encoder->frame.bytes);
    free(encoder);
}

static int compress(struct pack_encoder *encoder, int level, const uint8_t *content, size_t bytes,
                    struct error *err)
{
    struct buf *out = &encoder->frame.bytes;
    size_t bound = ZSTD_compressBound(bytes);
    if (!buf_reserve(out, bound))
        return error_set(err, ERR_NOMEM, "compressing");
    size_t result = ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_compressionLevel, level);
    if (!ZSTD_isError(result))
        result = ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_checksumFlag, 1);
    if (!ZSTD_isError(result))
        result = ZSTD_compress2(encoder->zstd, out->data, bound, content, bytes);
    if (ZSTD_isError(result))
        return error_set(err, ERR_NOMEM, "compressing (%s)", ZSTD_getErrorName(result));
    out->len = result;
    return 0;
}

static int encode(struct pack_encoder *encoder, int level, const uint8_t *content, size_t bytes,
                  struct error *err)
{
    struct encoded_frame *frame = &encoder->frame;
    buf_clear(&frame->bytes);
    frame->content_bytes = bytes;
    frame->stored = !level;
    if (!frame->stored) {
        int rc = compress(encoder, level, content, bytes, err);
        if (rc)
            return rc;
        frame->stored = frame->bytes.len > bytes - bytes / WORTHWHILE_SAVING;
    }
    if (frame->stored) {
        buf_clear(&frame->bytes);
        frame_put_stored(&frame->bytes, content, bytes);
    }
    return frame->bytes.failed ? error_set(err, ERR_NOMEM, "compressing") : 0;
}

static void swap_frames(struct encoded_frame *a, struct encoded_frame *b)
{
    struct encoded_frame held = *a;
    *a = *b;
    *b = held;
}

/* Writes each parked frame whose turn has come, through `spare`. Called with the lock held, which
 * it drops while writing, so that writes overlap. */
static int drain(struct pack_writer *writer, struct encoded_frame *spare, struct error *err)
{
    int rc = 0;
    while (!rc && writer->parked[writer->frames_placed % writer->window].content_bytes) {
        spare->content_bytes = 0;
        swap_frames(spare, &writer->parked[writer->frames_placed % writer->window]);
        uint64_t offset = place_data(writer, spare);
        pthread_cond_broadcast(&writer->advanced);
        pthread_mutex_unlock(&writer->lock);
        rc = writer->output(writer->context, offset, spare->bytes.data, spare->bytes.len, err);
        pthread_mutex_lock(&writer->lock);
    }
    return rc;
}

int pack_writer_put_frame(struct pack_writer *writer, struct pack_encoder *encoder, uint64_t number,
                          const uint8_t *content, size_t bytes, struct error *err)
{
    int rc = encode(encoder, writer->level, content, bytes, err);
    if (rc)
        return rc;

    pthread_mutex_lock(&writer->lock);
    while (!writer->aborted && number - writer->frames_placed >= writer->window)
        pthread_cond_wait(&writer->advanced, &writer->lock);
    if (writer->aborted) {
        rc = error_set(err, ERR_CANCELLED, "packing was stopped");
    } else {
        swap_frames(&encoder->frame, &writer->parked[number % writer->window]);
        rc = drain(writer, &encoder->frame, err);
    }
    pthread_mutex_unlock(&writer->lock);
    return rc;
}

void pack_writer_abort(struct pack_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    writer->aborted = true;
    pthread_cond_broadcast(&writer->advanced);
    pthread_mutex_unlock(&writer->lock);
}

static int put_end_blocks(struct pack_writer *writer, struct error *err)
{
    static const uint8_t zeros[TAR_END_BYTES];
    struct pack_encoder *encoder = pack_encoder_new();
    int rc = encoder ? pack_writer_put_frame(writer, encoder, writer->frames_placed, zeros,
                                             sizeof zeros, err)
                     : error_set(err, ERR_NOMEM, "ending the pack");
    pack_encoder_free(encoder);
    return rc;
}

/* Appends a skippable frame. */
static int append(struct pack_writer *writer, const struct buf *frame, struct error *err)
{
    if (frame->failed)
        return error_set(err, ERR_NOMEM, "writing the index");
    return writer->output(writer->context, place(writer, frame->len, 0), frame->data, frame->len,
                          err);
}

struct page_draft {
    const struct member *const *members;
    size_t count;
    struct buf frame;
};

struct index_draft {
    struct page_draft *pages;
    size_t page_count, page_cap;
    struct pack_root root;
    char top[PATH_NAME_MAX_BYTES + 1];
};

static int divide_into_pages(const struct pack_index *index, struct index_draft *draft,
                             struct error *err)
{
    for (size_t at = 0; at < index->count;) {
        struct page_draft page = {.members = index->members + at};
        for (size_t text_bytes = 0;
             at < index->count && page.count < PACK_PAGE_MEMBERS && text_bytes < PAGE_TEXT_BYTES;
             page.count++) {
            const struct member *member = index->members[at++];
            text_bytes += strlen(member->path) + (member->target ? strlen(member->target) : 0);
        }
        struct page_draft *pages =
            array_grow(draft->pages, &draft->page_cap, draft->page_count + 1, sizeof page);
        if (!pages)
            return error_set(err, ERR_NOMEM, "writing the index");
        draft->pages = pages;
        pages[draft->page_count++] = page;
    }
    return 0;
}

static int encode_page(void *pages, size_t number, struct error *err)
{
    struct page_draft *page = (struct page_draft *)pages + number;
    return pack_page_encode(page->members, page->count, &page->frame, err);
}

static int write_pages(struct pack_writer *writer, const struct pack_index *index,
                       struct index_draft *draft, struct error *err)
{
    int rc = divide_into_pages(index, draft, err);
    if (rc ||
        (rc = thread_team_each(index->threads, draft->page_count, encode_page, draft->pages, err)))
        return rc;

    draft->root.page_count = draft->page_count;
    draft->root.pages = calloc(draft->page_count + 1, sizeof *draft->root.pages);
    if (!draft->root.pages)
        return error_set(err, ERR_NOMEM, "writing the index");
    for (size_t i = 0; i < draft->page_count && !rc; i++) {
        const struct page_draft *page = &draft->pages[i];
        draft->root.pages[i] = (struct pack_page_ref){
            page->members[0]->path, hash64(page->frame.data, page->frame.len), page->count};
        rc = append(writer, &page->frame, err);
    }
    return rc;
}

/* A hard link counts as the file that it names, so that a copy has the same identity. */
static void put_identity_record(struct buf *out, const struct member *member)
{
    buf_put_string(out, member->path);
    buf_put_u8(out, member->type == MEMBER_HARDLINK ? MEMBER_FILE : member->type);
    if (member->type == MEMBER_SYMLINK) {
        buf_put_string(out, member->target);
    } else if (member->type != MEMBER_DIR) {
        buf_put_u64(out, member->size);
        buf_put_u64(out, member->hash);
    }
}

static int summarise(const struct pack_index *index, struct pack_root *root, struct error *err)
{
    struct buf records = {0};
    struct hasher *hasher = hasher_new();
    for (size_t i = 0; hasher && i < index->count && !records.failed; i++) {
        pack_totals_add(&root->totals, index->members[i]);
        put_identity_record(&records, index->members[i]);
        if (!records.failed && (records.len > PACK_BLOCK_BYTES || i + 1 == index->count)) {
            hasher_add(hasher, records.data, records.len);
            buf_clear(&records);
        }
    }
    bool done = hasher && !records.failed;
    if (done)
        root->identity = hasher_128(hasher);
    hasher_free(hasher);
    buf_free(&records);
    return done ? 0 : error_set(err, ERR_NOMEM, "writing the index");
}

/* In path order, a folder holds every member if it holds the first and the last. */
static void find_top(const struct pack_index *index, char top[PATH_NAME_MAX_BYTES + 1])
{
    if (!index->count)
        return;
    const struct member *first = index->members[0];
    size_t len = strcspn(first->path, "/");
    if (len > PATH_NAME_MAX_BYTES || (!first->path[len] && first->type != MEMBER_DIR))
        return;
    memcpy(top, first->path, len);
    top[len] = '\0';
    if (!path_within(index->members[index->count - 1]->path, top))
        top[0] = '\0';
}

static int write_root_and_table(struct pack_writer *writer, struct pack_root *root,
                                struct error *err)
{
    struct buf frame = {0}, *entries = &writer->seek_entries;
    if (entries->failed || writer->stored_bits.failed)
        return error_set(err, ERR_NOMEM, "writing the index");
    root->frame_count = writer->frames_placed;
    root->stored = writer->stored_bits.data;
    root->seek_hash = hash64(entries->data, entries->len);
    pack_root_encode(root, &frame);
    int rc = frame.len > PACK_ROOT_LIMIT_BYTES
                 ? error_set(err, ERR_REFUSED,
                             "the members' names are too many and too long for "
                             "one pack's index")
                 : append(writer, &frame, err);

    buf_clear(&frame);
    buf_put_u32(&frame, PACK_MAGIC_SEEK_TABLE);
    buf_put_u32(&frame, (uint32_t)(entries->len + PACK_SEEK_FOOTER_BYTES));
    buf_put(&frame, entries->data, entries->len);
    buf_put_u32(&frame, (uint32_t)(entries->len / PACK_SEEK_ENTRY_BYTES));
    buf_put_u8(&frame, 0); /* entries hold no checksums */
    buf_put_u32(&frame, PACK_MAGIC_SEEK_FOOTER);
    frame.failed |= entries->failed;
    if (!rc)
        rc = append(writer, &frame, err);
    buf_free(&frame);
    return rc;
}

int pack_writer_finish(struct pack_writer *writer, const struct pack_index *index,
                       struct pack_info *info, struct error *err)
{
    struct index_draft draft = {.root = {.version = PACK_VERSION, .level = writer->level}};
    find_top(index, draft.top);
    draft.root.top = draft.top;

    int rc = put_end_blocks(writer, err);
    if (!rc)
        rc = write_pages(writer, index, &draft, err);
    if (!rc)
        rc = summarise(index, &draft.root, err);
    if (!rc)
        rc = write_root_and_table(writer, &draft.root, err);

    *info = (struct pack_info){
        .version = draft.root.version,
        .level = draft.root.level,
        .totals = draft.root.totals,
        .members = index->count,
        .identity = draft.root.identity,
        .page_count = draft.page_count,
        .frame_count = writer->frames_placed,
        .pack_bytes = writer->offset,
        .tar_bytes = writer->tar_bytes,
        .stored_bytes = writer->stored_bytes,
    };
    for (size_t i = 0; i < draft.page_count; i++)
        buf_free(&draft.pages[i].frame);
    free(draft.pages);
    free(draft.root.pages);
    return rc;
}
