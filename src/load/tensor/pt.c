/* torch.save writes a zip. Its data.pkl describes a tensor as the call
 *     torch._utils._rebuild_tensor_v2(storage, offset, shape, strides, requires_grad, hooks)
 * where storage is the persistent id ('storage', torch.FloatStorage, key, device, count), and the
 * member data/KEY holds the storage's bytes. Newer types use _v3, with the type as a last argument.
 * The layout is in torch/serialization.py and torch/_utils.py. */
#include "load/tensor/tensor.h"

#include "archive/zip/zip_directory.h"
#include "load/tensor/pickle.h"

#include <libdeflate.h>
#include <stdio.h>
#include <string.h>

enum {
    ARG_STORAGE,
    ARG_OFFSET,
    ARG_SHAPE,
    ARG_STRIDES,
    ARG_GRAD,
    ARG_HOOKS,
    ARG_TYPE
};
enum {
    ID_TAG,
    ID_CLASS,
    ID_KEY,
    ID_DEVICE,
    ID_ELEMENTS,
    ID_ITEMS
};
enum {
    QUOTED_BYTES = 64
};

static int unexpected(const struct pickle_value *value, struct error *err)
{
    if (value->kind == PICKLE_CALL)
        value = value->children[0];
    if (value->kind == PICKLE_TUPLE)
        return error_set(err, ERR_UNSUPPORTED, "it holds a tuple");
    if (value->kind != PICKLE_GLOBAL || value->children[0]->kind != PICKLE_TEXT ||
        value->children[1]->kind != PICKLE_TEXT)
        return error_set(err, ERR_UNSUPPORTED, "it holds something else");
    const struct pickle_value *module = value->children[0], *name = value->children[1];
    return error_set(err, ERR_UNSUPPORTED, "it needs %.*s.%.*s",
                     (int)MIN_OF(module->count, QUOTED_BYTES), module->text,
                     (int)MIN_OF(name->count, QUOTED_BYTES), name->text);
}

/* The arguments, if `value` calls this function of torch._utils with `count` of them. */
static const struct pickle_value *const *arguments_of(const struct pickle_value *value,
                                                      const char *function, size_t count)
{
    if (value->kind != PICKLE_CALL ||
        !pickle_is_global(value->children[0], "torch._utils", function))
        return NULL;
    const struct pickle_value *tuple = value->children[1];
    return tuple->kind == PICKLE_TUPLE && tuple->count == count ? tuple->children : NULL;
}

static bool read_size(const struct pickle_value *value, uint64_t *out)
{
    *out = value->number;
    return value->kind == PICKLE_NUMBER && value->number >= 0;
}

static bool read_sizes(const struct pickle_value *tuple, size_t count, uint64_t *out)
{
    if (tuple->kind != PICKLE_TUPLE || tuple->count != count)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!read_size(tuple->children[i], &out[i]))
            return false;
    return true;
}

/* From torch.FloatStorage or torch.float32. */
static int read_type(const struct pickle_value *global, enum hpcload_dtype *out, struct error *err)
{
    for (enum hpcload_dtype type = HPCLOAD_UINT8; type < DTYPE_END; type++) {
        const char *class = dtypes[type].torch_class;
        if (pickle_is_global(global, "torch", class ? class : dtype_name(type))) {
            *out = type;
            return 0;
        }
    }
    return unexpected(global, err);
}

struct description {
    struct tensor_view view;
    uint64_t offset; /* in elements */
    char member[QUOTED_BYTES + sizeof "data/"];
};

static int describe(const struct pickle_value *root, struct description *out, struct error *err)
{
    const struct pickle_value *const *args = arguments_of(root, "_rebuild_parameter", 3);
    if (args)
        root = args[0];
    const struct pickle_value *const *typed =
        arguments_of(root, "_rebuild_tensor_v3", ARG_TYPE + 1);
    args = typed ? typed : arguments_of(root, "_rebuild_tensor_v2", ARG_HOOKS + 1);
    if (!args)
        return unexpected(root, err);
    if (args[ARG_STORAGE]->kind != PICKLE_PERSISTENT)
        return unexpected(args[ARG_STORAGE], err);

    const struct pickle_value *id = args[ARG_STORAGE]->children[0];
    size_t dims = args[ARG_SHAPE]->count;
    if (dims > TENSOR_MAX_DIMS)
        return error_set(err, ERR_UNSUPPORTED, "it has over %d dimensions", TENSOR_MAX_DIMS);
    out->view.dims = dims;
    if (id->kind != PICKLE_TUPLE || id->count != ID_ITEMS ||
        !pickle_is_text(id->children[ID_TAG], "storage") ||
        id->children[ID_KEY]->kind != PICKLE_TEXT || id->children[ID_KEY]->count > QUOTED_BYTES ||
        !read_size(args[ARG_OFFSET], &out->offset) ||
        !read_sizes(args[ARG_SHAPE], dims, out->view.shape) ||
        !read_sizes(args[ARG_STRIDES], dims, out->view.strides))
        return error_set(err, ERR_UNSUPPORTED, "its description is malformed");

    snprintf(out->member, sizeof out->member, "data/%.*s", (int)id->children[ID_KEY]->count,
             id->children[ID_KEY]->text);
    return read_type(typed ? typed[ARG_TYPE] : id->children[ID_CLASS], &out->view.type, err);
}

struct pt_zip {
    struct input input;
    struct zip_directory directory;
};

/* Finds `name` below the top folder, whatever that is called. `out->at` is NULL if it is absent. */
static int find_member(const struct pt_zip *zip, const char *name, struct cursor *out,
                       struct error *err)
{
    *out = (struct cursor){0};
    for (size_t i = 0; !out->at && i < zip->directory.count; i++) {
        const struct zip_entry *entry = &zip->directory.entries[i];
        const char *slash = strchr(entry->path, '/');
        if (!slash || strcmp(slash + 1, name))
            continue;
        if (entry->method != ZIP_METHOD_STORED)
            return error_set(err, ERR_UNSUPPORTED,
                             "the .pt file is compressed, which torch.save never does");

        struct input_window window = {0};
        uint64_t at = 0;
        int rc = zip_entry_locate(entry, &zip->input, &window, &at, err);
        if (!rc)
            rc =
                input_window_view(&window, &zip->input, at, out->left = entry->size, &out->at, err);
        input_window_free(&window);
        if (rc)
            return rc;
        /* torch can be told to leave the CRCs zero. */
        if (entry->crc && libdeflate_crc32(0, out->at, out->left) != entry->crc)
            return error_set(err, ERR_DAMAGED,
                             "the .pt file is damaged (a checksum does not match)");
    }
    return 0;
}

static int read_description(const struct pt_zip *zip, struct description *out, struct error *err)
{
    struct cursor input;
    int rc = find_member(zip, "data.pkl", &input, err);
    if (rc)
        return rc;
    if (!input.at)
        return error_set(err, ERR_UNSUPPORTED, "a zip file, but not one that torch.save wrote");

    struct pickle pickle;
    const struct pickle_value *root;
    if (pickle_parse(&pickle, input, &root, err) || describe(root, out, err)) {
        error_prefix(err, "the .pt file is not one plain tensor");
        return error_hint(err,
                          "write each tensor to a file of its own with torch.save(tensor, path)");
    }
    return 0;
}

int pt_parse(const void *file, size_t bytes, struct tensor_view *out, struct error *err)
{
    if (bytes && *(const uint8_t *)file == 0x80) {
        error_record(err, ERR_UNSUPPORTED, 0,
                     "a bare pickle, or a .pt file from before PyTorch 1.6");
        return error_hint(err, "load the tensor and write it again with torch.save");
    }
    struct pt_zip zip = {{"the .pt file", bytes, -1, .memory = file}};
    struct description tensor = {0};
    struct cursor storage, order;
    bool failed = zip_directory_load(&zip.input, &zip.directory, err) ||
                  read_description(&zip, &tensor, err) ||
                  find_member(&zip, tensor.member, &storage, err) ||
                  find_member(&zip, "byteorder", &order, err);
    zip_directory_free(&zip.directory);
    if (failed)
        return err->code;

    size_t element_bytes = dtype_bytes(tensor.view.type);
    uint64_t skipped = MIN_OF(tensor.offset, storage.left / element_bytes) * element_bytes;
    if (!storage.at || !tensor_fits(&tensor.view, storage.left - skipped))
        return error_set(err, ERR_DAMAGED, "the tensor runs past its data in the .pt file");

    bool big_endian = order.left == 3 && memcmp(order.at, "big", 3) == 0;
    *out = tensor.view;
    out->offset_bytes = (storage.at - (const uint8_t *)file) + skipped;
    out->swapped = big_endian != HOST_IS_BIG_ENDIAN && element_bytes > 1;
    return 0;
}
