/* PyTorch's .pt files. An input is tried as the zip, whose seeds have no CRCs, and as the pickle in
 * a sound zip. */
#include "decoding.h"

#include "../load/tensor/encode_tensor.h"

void fuzz_start(void)
{
    static const char newer[] = /* a parameter of uint16, in protocol 4 */
        "\x80\4\x95\0\0\0\0\0\0\0\0\x8c\14torch._utils\x94\x8c\22_rebuild_parameter\x93"
        "h\0\x8c\22_rebuild_tensor_v3\x93(("
        "X\7\0\0\0storageq\1ctorch.storage\nUntypedStorage\n\x8c\0010\x8c\3cpuK\30tQ"
        "J\1\0\0\0M\3\0\x85K\2\x85\x89Nctorch\nuint16\ntR\x88N\x87R.";
    const struct view view = {1, {3, 2}, {1, 3}};
    fuzz_seed(newer, sizeof newer - 1);
    fuzz_seed_buf(make_pickle(view));
    fuzz_seed_buf(make_pt_view((struct zip_writer){0}, view));
    fuzz_seed_buf(make_pt_view((struct zip_writer){.zip64 = true}, view));
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    fuzz_tensor(data, bytes);

    struct buf file = make_pt((struct zip_writer){.crcs = true}, data, bytes);
    uint8_t *exact = fuzz_exact_copy(&file);
    fuzz_tensor(exact, file.len);
    free(exact);
    buf_free(&file);
}
