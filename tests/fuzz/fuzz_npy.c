/* NumPy's .npy files. */
#include "decoding.h"

#include "../load/tensor/encode_tensor.h"

void fuzz_start(void)
{
    fuzz_seed_buf(make_npy(1, NPY("'<i2'", "False", "(2, 3)")));
    fuzz_seed_buf(make_npy(2, NPY("'>f4'", "True", "(1, 3, 2)")));
    fuzz_seed_buf(make_npy(3, NPY("'|b1'", "True", "(0, 4294967296L,)")));
    fuzz_seed_buf(make_npy(1, "{\"shape\":(),\"fortran_order\":False,\"descr\":\">c16\"}"));
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    fuzz_tensor(data, bytes);
}
