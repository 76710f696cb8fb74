/* Fields that are windows of tokens, from .npy files or from raw ones with or without a header. */
#include "load/fields/field.h"

#include "base/cursor.h"
#include "load/files/suffix.h"

#include <inttypes.h>
#include <string.h>

#define MIN_EVIDENCE_TOKENS 16

struct header {
    uint64_t bytes; /* 0 where there is none */
    enum hpcload_dtype type;
    const char *maker;
};

struct head {
    const uint8_t *data;
    size_t bytes;
    uint64_t file_bytes;
};

static bool starts_with(struct head head, const char *magic)
{
    return head.bytes >= strlen(magic) && !memcmp(head.data, magic, strlen(magic));
}

/* 256 int32: a magic number, a version, the count of tokens. Forks change the tokens' width without
 * the magic number, so the count tells it. The type stays open if the count fits no width. */
static struct header read_llm_c(struct head head)
{
    struct cursor in = cursor_over(head.data, head.bytes);
    uint32_t magic = cursor_u32(&in);
    cursor_u32(&in);
    uint64_t count = cursor_u32(&in);
    if (magic != 20240520 && magic != 20240801)
        return (struct header){0};

    struct header header = {.bytes = 1024, .maker = "llm.c"};
    if (head.file_bytes == header.bytes + 2 * count)
        header.type = HPCLOAD_UINT16;
    else if (head.file_bytes == header.bytes + 4 * count)
        header.type = HPCLOAD_UINT32;
    return header;
}

/* "LITPKDS", a u64 version, a byte for the type, a u64 count of tokens. */
static struct header read_lit_gpt(struct head head)
{
    static const enum hpcload_dtype types[] = {
        [1] = HPCLOAD_UINT8, [2] = HPCLOAD_INT8,  [3] = HPCLOAD_INT16,
        [4] = HPCLOAD_INT32, [5] = HPCLOAD_INT64, [8] = HPCLOAD_UINT16,
    };
    if (head.bytes < 24 || !starts_with(head, "LITPKDS"))
        return (struct header){0};
    uint8_t code = head.data[15];
    return (struct header){24, code < COUNT_OF(types) ? types[code] : 0, "lit-gpt"};
}

static const char *container_of(struct head head)
{
    static const char *const magics[][2] = {
        {"PK\3\4", "a zip, .npz or .pt file"},
        {"\x1f\x8b\x08", "a gzip file"},
        {"\x28\xb5\x2f\xfd", "a zstd file"},
        {"\x89HDF", "an HDF5 file"},
        {"PAR1", "a Parquet file"},
        {"ARROW1", "an Arrow file"},
        {"MMIDIDX", "Megatron's index"},
        {"TNTIDX", "fairseq's index"},
    };
    for (size_t i = 0; i < COUNT_OF(magics); i++)
        if (starts_with(head, magics[i][0]))
            return magics[i][1];
    return NULL;
}

/* Whether a header that has its count in the word before `count_end` could be `bytes` long: it
 * stops there, or is padded with zeros to a round length. */
static bool ends_header(struct head head, size_t count_end, uint64_t bytes)
{
    static const uint8_t zeros[32];
    if (bytes < count_end || bytes > head.bytes)
        return false;
    if (bytes <= 16)
        return bytes % 4 == 0 && !memcmp(head.data + count_end, zeros, bytes - count_end);
    return bytes >= 64 && !(bytes & (bytes - 1)) &&
           !memcmp(head.data + bytes - sizeof zeros, zeros, sizeof zeros);
}

/* A header of any make gives itself away by counting what follows it. Returns its length, or 0. */
static uint64_t find_counting_header(struct head head)
{
    struct cursor in = cursor_over(head.data, MIN_OF(head.bytes, 64));
    for (size_t end = 4; in.left >= 4; end += 4) {
        uint64_t count = cursor_u32(&in);
        for (uint64_t width = 1; count >= MIN_EVIDENCE_TOKENS && width <= 8; width *= 2)
            if (count * width < head.file_bytes &&
                ends_header(head, end, head.file_bytes - count * width))
                return head.file_bytes - count * width;
    }
    return 0;
}

/* Read as uint16, wider tokens have a tiny number in every second place: no vocabulary has 2^20. */
static bool looks_wider_than_16_bits(struct head head, uint64_t offset)
{
    size_t start = MIN_OF(offset, head.bytes);
    struct cursor in = cursor_over(head.data + start, head.bytes - start);
    bool enough = in.left >= 4 * MIN_EVIDENCE_TOKENS;
    unsigned low = 0, high = 0;
    while (in.left >= 4) {
        low |= cursor_u16(&in);
        high |= cursor_u16(&in);
    }
    return enough && (high ? high < 16 && low >= 256 : low > 0);
}

static int refuse_unknown_header(struct head head, struct error *err)
{
    const char *container = container_of(head);
    if (container) {
        error_record(err, ERR_UNSUPPORTED, 0, "it starts with the header of %s", container);
        return error_hint(err, "write the tokens with numpy.save; if these are tokens, give an "
                               "`offset` of 0");
    }
    uint64_t bytes = find_counting_header(head);
    if (!bytes)
        return 0;
    error_record(err, ERR_USAGE, 0, "it seems to start with a header of %" PRIu64 " bytes", bytes);
    return error_hint(err, "give an `offset` of %" PRIu64 ", or of 0 if those are tokens", bytes);
}

static int check_header(struct header header, enum hpcload_dtype wanted, struct error *err)
{
    if (!header.type) {
        error_record(err, ERR_DAMAGED, 0, "its %s header does not describe what follows",
                     header.maker);
        return error_hint(err, "copy it again, or give its `dtype` and an `offset` of %" PRIu64,
                          header.bytes);
    }
    if (wanted && dtype_bytes(wanted) != dtype_bytes(header.type))
        return error_set(err, ERR_USAGE, "its %s header says %s tokens, but `dtype` is %s",
                         header.maker, dtype_name(header.type), dtype_name(wanted));
    return 0;
}

/* What the options leave open comes from a known header. Any bytes would pass for tokens, so those
 * that look like something else are refused unless the options settle it. */
static int view_raw_tokens(const struct field_setup *job, struct array_file *array,
                           const uint8_t *data, size_t head_bytes, uint64_t file_bytes,
                           struct error *err)
{
    if (suffix_ends(array->item.name, "pt;pth;npz;safetensors;parquet;arrow;h5;gz;zst;zip")) {
        error_record(err, ERR_UNSUPPORTED, 0, "tokens must be raw integers or a .npy file");
        return error_hint(err, "write them with numpy.save");
    }
    /* numpy.memmap writes no header, whatever the file is called. */
    if (suffix_ends(array->item.name, "npy") && !job->options->dtype) {
        error_record(err, ERR_UNSUPPORTED, 0, "not a .npy file: it has no NumPy header");
        return error_hint(err, "if it holds raw tokens, give their `dtype`");
    }

    const struct hpcload_field_options *options = job->options;
    const struct head head = {data, head_bytes, file_bytes};
    bool placed = options->offset || options->has_offset;
    struct header header = read_llm_c(head);
    if (!header.bytes)
        header = read_lit_gpt(head);
    if (placed && (options->offset != header.bytes || options->dtype))
        header = (struct header){0};
    if (header.bytes ? check_header(header, options->dtype, err)
                     : !placed && refuse_unknown_header(head, err))
        return err->code;

    uint64_t offset = placed ? options->offset : header.bytes;
    enum hpcload_dtype type = options->dtype ? options->dtype : header.type;
    if (offset > file_bytes)
        return error_set(err, ERR_DAMAGED, "it has %" PRIu64 " bytes, fewer than the `offset`",
                         file_bytes);
    if (!type && looks_wider_than_16_bits(head, offset)) {
        error_record(err, ERR_USAGE, 0, "its tokens seem to be wider than uint16");
        return error_hint(err, "give their `dtype`");
    }
    type = type ? type : HPCLOAD_UINT16;

    uint64_t bytes = file_bytes - offset;
    if (bytes % dtype_bytes(type))
        return error_set(err, ERR_DAMAGED,
                         "its %" PRIu64 " bytes%s are no whole number of %s tokens", bytes,
                         offset ? " after the header" : "", dtype_name(type));
    array->view = (struct tensor_view){
        .type = type,
        .dims = 1,
        .shape = {bytes / dtype_bytes(type)},
        .strides = {1},
        .offset_bytes = offset,
    };
    return 0;
}

static int count_windows(struct field_setup *job, const struct array_file *array, uint64_t *count,
                         struct error *err)
{
    if (array->view.type > HPCLOAD_INT64 || array->view.dims != 1)
        return error_set(err, ERR_DAMAGED, "tokens must be integers in one dimension");
    uint64_t tokens = array->view.shape[0], window = job->options->window;
    *count = tokens < window ? 0 : (tokens - window) / job->field->stride + 1;
    return 0;
}

static int settle(struct field_setup *job, struct error *err)
{
    const struct hpcload_field_options *options = job->options;
    if (!options->window || options->window > INT32_MAX)
        return error_set(err, ERR_USAGE, "the field '%s' needs a `window` of 1 to %d tokens",
                         job->field->name, INT32_MAX);
    job->field->stride = options->stride ? options->stride : options->window;
    job->column.type = HPCLOAD_INT64;
    job->column.dims = 1;
    job->column.shape[0] = (int64_t)options->window;
    return field_array_open(job, view_raw_tokens, count_windows, err);
}

static int fill(const struct field *field, struct workspace *space,
                const struct sample_target *target, struct error *err)
{
    uint64_t number;
    const struct array_file *array = field_array_of(field, target->sample, &number);
    struct tensor_view window = array->view;
    window.shape[0] = target->column->shape[0];
    window.offset_bytes += number * field->stride * dtype_bytes(window.type);

    buf_clear(&space->reader.file);
    void *narrow = buf_reserve(&space->reader.file, tensor_bytes(&window));
    if (!narrow)
        return error_set(err, ERR_NOMEM, "reading a window");
    if (field_array_read(space, array, window, narrow, err))
        return err->code;
    dtype_widen(window.type, narrow, target->out, window.shape[0]);
    return 0;
}

const struct field_kind field_tokens = {"tokens", .has_arrays = true, .settle = settle,
                                        .fill = fill};
