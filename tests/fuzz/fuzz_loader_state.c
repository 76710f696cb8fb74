/* A loader's saved state, as it is and with its checksum made right. One that is refused must leave
 * the position alone, and one that is accepted must lead through the rest of its epoch. */
#include "fuzz.h"

#include "base/hash.h"

#include <hpcload.h>
#include <string.h>

#define SAMPLES 11
#define FORMAT_AT 4
#define COUNT_AT 17
#define CHECKSUM_BYTES 8

static struct hpcload *loader;

static bool take_batch(int64_t samples[3], size_t *count)
{
    int status = hpcload_next_into(loader, NULL, (void *[]){samples}, 1, count);
    fuzz_assert(status >= 0);
    return status;
}

void fuzz_start(void)
{
    const uint8_t tokens[SAMPLES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
    fuzz_write("tokens", tokens, sizeof tokens);
    const struct hpcload_field_options field = {
        .size = sizeof field, .dtype = HPCLOAD_UINT8, .window = 1};
    const struct hpcload_options options = {
        .size = sizeof options,
        .path = "tokens",
        .fields = &field,
        .field_count = 1,
        .batch_size = 3,
        .shuffle = true,
        .world_size = 1,
        .device = "cpu",
        .threads = 1,
    };
    fuzz_assert(!hpcload_open(&options, &loader));

    uint8_t state[HPCLOAD_STATE_MAX_BYTES];
    int64_t samples[3];
    size_t count;
    while (take_batch(samples, &count))
        fuzz_seed(state, hpcload_get_state(loader, state));
}

static void try_state(const uint8_t *data, size_t bytes)
{
    uint8_t before[HPCLOAD_STATE_MAX_BYTES], after[HPCLOAD_STATE_MAX_BYTES];
    size_t length = hpcload_get_state(loader, before);
    int status = hpcload_set_state(loader, data, bytes);
    fuzz_assert(hpcload_get_state(loader, after) == (int)length);
    if (status) {
        fuzz_assert(status == HPCLOAD_ERROR_DATA || status == HPCLOAD_ERROR_TOO_NEW);
        fuzz_assert(!memcmp(after, before, length));
        return;
    }

    /* One of an earlier format is saved in today's, with another identity and checksum. */
    bool current = data[FORMAT_AT] == after[FORMAT_AT];
    size_t from = current ? 0 : COUNT_AT, to = current ? length : length - CHECKSUM_BYTES;
    fuzz_assert(bytes == length && !memcmp(after + from, data + from, to - from));

    bool seen[SAMPLES] = {0};
    int64_t samples[3];
    uint64_t steps = hpcload_steps_left(loader);
    for (size_t count; take_batch(samples, &count); steps--)
        while (count--) {
            fuzz_assert(!seen[samples[count]]);
            seen[samples[count]] = true;
        }
    fuzz_assert(steps == 0);
}

void fuzz_one(const uint8_t *data, size_t bytes)
{
    try_state(data, bytes);
    if (bytes <= CHECKSUM_BYTES)
        return;
    struct buf sealed = {0};
    buf_put(&sealed, data, bytes - CHECKSUM_BYTES);
    buf_put_u64(&sealed, hash64(data, bytes - CHECKSUM_BYTES));
    try_state(sealed.data, sealed.len);
    buf_free(&sealed);
}
