/* A .npy file is a magic, a version, a length, and a Python dict before the array's bytes:
 *     {'descr': '<f4', 'fortran_order': False, 'shape': (4, 128, 128), } */
#include "load/tensor/tensor.h"

#include "base/buf.h"
#include "base/cursor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAGIC "\x93NUMPY"

enum {
    MAGIC_BYTES = 6,
    NEWEST_VERSION = 3
};
enum {
    HAS_DESCR = 1,
    HAS_ORDER = 2,
    HAS_SHAPE = 4
};

static int malformed(struct error *err)
{
    return error_set(err, ERR_DAMAGED, "the .npy header is damaged");
}

static int cut_short(struct error *err)
{
    return error_set(err, ERR_DAMAGED, "the .npy file is cut short");
}

static void skip_spaces(struct cursor *text)
{
    while (text->left && (*text->at == ' ' || *text->at == '\n' || *text->at == '\t'))
        cursor_u8(text);
}

static bool accept_token(struct cursor *text, const char *token)
{
    size_t length = strlen(token);
    skip_spaces(text);
    return text->left >= length && memcmp(text->at, token, length) == 0 &&
           cursor_bytes(text, length);
}

static bool read_string(struct cursor *text, char *out, size_t size)
{
    char quote = accept_token(text, "'") ? '\'' : accept_token(text, "\"") ? '"' : 0;
    for (size_t i = 0; quote && i < size && text->left; i++) {
        out[i] = (char)cursor_u8(text);
        if (out[i] == quote) {
            out[i] = '\0';
            return true;
        }
    }
    return false;
}

static bool read_number(struct cursor *text, uint64_t *out)
{
    skip_spaces(text);
    const uint8_t *start = text->at;
    for (*out = 0; text->left && *text->at >= '0' && *text->at <= '9';) {
        if (*out > INT64_MAX / 10)
            return false;
        *out = *out * 10 + (cursor_u8(text) - '0');
    }
    bool found = text->at != start;
    accept_token(text, "L"); /* Python 2 */
    return found;
}

static int read_type(struct cursor *text, struct tensor_view *view, struct error *err)
{
    char descr[32];
    if (accept_token(text, "["))
        return error_set(err, ERR_UNSUPPORTED, "the .npy file holds records, not plain numbers");
    if (!read_string(text, descr, sizeof descr))
        return malformed(err);

    const char *code = descr + (descr[0] && strchr("<>|=", descr[0]));
    for (view->type = HPCLOAD_UINT8; view->type < DTYPE_END; view->type++) {
        const struct dtype_facts *facts = &dtypes[view->type];
        if (strcmp(code, facts->npy_code ? facts->npy_code : facts->name) == 0) {
            view->swapped =
                descr[0] == (HOST_IS_BIG_ENDIAN ? '<' : '>') && dtype_bytes(view->type) > 1;
            return 0;
        }
    }
    if (code[0] == 'O')
        return error_set(err, ERR_UNSUPPORTED,
                         "the .npy file holds pickled objects, not plain numbers");
    return error_set(err, ERR_UNSUPPORTED, "the .npy file holds '%s', not plain numbers", descr);
}

static int read_shape(struct cursor *text, struct tensor_view *view, struct error *err)
{
    if (!accept_token(text, "("))
        return malformed(err);
    for (view->dims = 0; !accept_token(text, ")"); view->dims++) {
        if (view->dims == TENSOR_MAX_DIMS)
            return error_set(err, ERR_UNSUPPORTED, "the array has over %d dimensions",
                             TENSOR_MAX_DIMS);
        if (!read_number(text, &view->shape[view->dims]))
            return malformed(err);
        accept_token(text, ",");
    }
    return 0;
}

/* Strides that wrap belong to a shape that tensor_fits refuses. */
static void set_strides(struct tensor_view *view, bool fortran_order)
{
    uint64_t stride = 1;
    for (uint32_t i = 0; i < view->dims; i++) {
        uint32_t d = fortran_order ? i : view->dims - 1 - i;
        view->strides[d] = stride;
        stride *= view->shape[d];
    }
}

static int read_dict(struct cursor *text, struct tensor_view *view, struct error *err)
{
    unsigned seen = 0;
    bool fortran_order = false;
    if (!accept_token(text, "{"))
        return malformed(err);
    while (!accept_token(text, "}")) {
        char key[16];
        if (!read_string(text, key, sizeof key) || !accept_token(text, ":"))
            return malformed(err);
        int rc;
        if (strcmp(key, "descr") == 0) {
            seen |= HAS_DESCR;
            rc = read_type(text, view, err);
        } else if (strcmp(key, "shape") == 0) {
            seen |= HAS_SHAPE;
            rc = read_shape(text, view, err);
        } else if (strcmp(key, "fortran_order") == 0) {
            seen |= HAS_ORDER;
            fortran_order = accept_token(text, "True");
            rc = fortran_order || accept_token(text, "False") ? 0 : malformed(err);
        } else {
            rc = malformed(err);
        }
        if (rc)
            return rc;
        accept_token(text, ",");
    }
    if (seen != (HAS_DESCR | HAS_ORDER | HAS_SHAPE))
        return malformed(err);
    set_strides(view, fortran_order);
    return 0;
}

/* A type that NumPy lacks goes by its name. */
void npy_put_header(struct buf *out, const struct tensor_view *view)
{
    const struct dtype_facts *facts = &dtypes[view->type];
    char dict[80 + 24 * TENSOR_MAX_DIMS];
    char *end =
        stpcpy(stpcpy(dict, "{'descr':'="), facts->npy_code ? facts->npy_code : facts->name);
    end = stpcpy(end, "','fortran_order':False,'shape':(");
    for (uint32_t d = 0; d < view->dims; d++)
        end += snprintf(end, 24, "%" PRIu64 ",", view->shape[d]);
    end = stpcpy(end, ")}");

    buf_put(out, MAGIC "\1", MAGIC_BYTES + 2);
    buf_put_u16(out, end - dict);
    buf_put(out, dict, end - dict);
}

bool npy_detect(const void *head, size_t head_bytes)
{
    return head_bytes >= MAGIC_BYTES && memcmp(head, MAGIC, MAGIC_BYTES) == 0;
}

int npy_parse(const void *head, size_t head_bytes, uint64_t file_bytes, struct tensor_view *out,
              struct error *err)
{
    head_bytes = MIN_OF(head_bytes, file_bytes);
    if (head_bytes && memcmp(head, MAGIC, MIN_OF(head_bytes, MAGIC_BYTES)) != 0)
        return error_set(err, ERR_UNSUPPORTED, "not a .npy file");
    struct cursor file = cursor_over(head, head_bytes);
    cursor_bytes(&file, MAGIC_BYTES);
    unsigned version = cursor_u8(&file);
    cursor_u8(&file); /* the minor version */
    if (version > NEWEST_VERSION)
        return error_set(err, ERR_UNSUPPORTED, "version %u of the .npy format is too new", version);
    uint32_t dict_bytes = version == 1 ? cursor_u16(&file) : cursor_u32(&file);
    if (file.failed)
        return cut_short(err);

    *out = (struct tensor_view){.offset_bytes = (uint64_t)(head_bytes - file.left) + dict_bytes};
    if (out->offset_bytes > NPY_MAX_HEADER_BYTES)
        return error_set(err, ERR_UNSUPPORTED, "the .npy header is over %d bytes long",
                         NPY_MAX_HEADER_BYTES);
    if (dict_bytes > file.left)
        return cut_short(err);

    struct cursor text = cursor_over(file.at, dict_bytes);
    int rc = read_dict(&text, out, err);
    if (rc)
        return rc;
    return tensor_fits(out, file_bytes - out->offset_bytes) ? 0 : cut_short(err);
}
