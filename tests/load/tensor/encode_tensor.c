#include "encode_tensor.h"

#include <libdeflate.h>
#include <string.h>

const int16_t numbers[12] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};

struct buf make_npy(int version, const char *dict)
{
    struct buf file = {0};
    buf_puts(&file, "\x93NUMPY");
    buf_put_u16(&file, version);
    if (version == 1)
        buf_put_u16(&file, strlen(dict));
    else
        buf_put_u32(&file, strlen(dict));
    buf_puts(&file, dict);
    buf_put(&file, numbers, sizeof numbers);
    return file;
}

static void put_member(struct zip_writer *zip, const char *name, const void *data, size_t bytes)
{
    struct buf *entry = &zip->directory;
    zip->count++;
    buf_puts(entry, "PK\1\2");
    buf_put_zeros(entry, 12);
    buf_put_u32(entry, zip->crcs ? libdeflate_crc32(0, data, bytes) : 0);
    for (int i = 0; i < 2; i++)
        buf_put_u32(entry, zip->zip64 ? UINT32_MAX : bytes);
    buf_put_u16(entry, strlen(name));
    buf_put_u16(entry, zip->zip64 ? 28 : 0);
    buf_put_zeros(entry, 10);
    buf_put_u32(entry, zip->zip64 ? UINT32_MAX : zip->file.len);
    buf_puts(entry, name);
    if (zip->zip64) {
        buf_put_u32(entry, 1 | 24 << 16);
        buf_put_u64(entry, bytes);
        buf_put_u64(entry, bytes);
        buf_put_u64(entry, zip->file.len);
    }

    buf_puts(&zip->file, "PK\3\4");
    buf_put_zeros(&zip->file, 22);
    buf_put_u16(&zip->file, strlen(name));
    buf_put_u16(&zip->file, 5); /* padding, as torch adds */
    buf_puts(&zip->file, name);
    buf_put_zeros(&zip->file, 5);
    buf_put(&zip->file, data, bytes);
}

static struct buf finish_zip(struct zip_writer *zip)
{
    struct buf *file = &zip->file;
    size_t start = file->len, bytes = zip->directory.len;
    buf_put(file, zip->directory.data, bytes);
    buf_free(&zip->directory);
    if (zip->zip64) {
        buf_puts(file, "PK\6\6");
        buf_put_zeros(file, 28);
        buf_put_u64(file, zip->count);
        buf_put_u64(file, bytes);
        buf_put_u64(file, start);
        buf_puts(file, "PK\6\7");
        buf_put_u32(file, 0);
        buf_put_u64(file, start + bytes);
        buf_put_u32(file, 1);
    }
    buf_puts(file, "PK\5\6");
    buf_put_zeros(file, 6);
    buf_put_u16(file, zip->count);
    buf_put_u32(file, zip->zip64 ? UINT32_MAX : bytes);
    buf_put_u32(file, zip->zip64 ? UINT32_MAX : start);
    buf_put_u16(file, 0);
    return *file;
}

struct buf make_pt(struct zip_writer zip, const void *pickle, size_t bytes)
{
    put_member(&zip, "t/data.pkl", pickle, bytes);
    put_member(&zip, "t/data/0", numbers, sizeof numbers);
    return finish_zip(&zip);
}

static void put_long(struct buf *pickle, int64_t value)
{
    buf_puts(pickle, "\x8a\x08");
    buf_put_u64(pickle, value);
}

struct buf make_pickle(struct view view)
{
    struct buf pickle = {0};
    buf_puts(&pickle, "\x80\2ctorch._utils\n_rebuild_tensor_v2\n(");
    buf_puts(&pickle, "(\x8c\7storagectorch\nShortStorage\n\x8c\0010\x8c\3cpuK\14tQ");
    put_long(&pickle, view.offset);
    for (int i = 0; i < 4; i++) {
        put_long(&pickle, i < 2 ? view.shape[i] : view.strides[i - 2]);
        buf_puts(&pickle, i % 2 ? "\x86" : "");
    }
    buf_puts(&pickle, "\x89"
                      "ccollections\nOrderedDict\n)RtR.");
    return pickle;
}

struct buf make_pt_view(struct zip_writer zip, struct view view)
{
    struct buf pickle = make_pickle(view);
    struct buf file = make_pt(zip, pickle.data, pickle.len);
    buf_free(&pickle);
    return file;
}
