/* What the loader's tests share: small data sets, and running a loader to see what it gives. */
#pragma once

#include "../support/support.h"

#include "base/text.h"
#include "load/fields/arrow_abi.h"

#include <hpcload.h>
#include <string.h>

#define IMAGE_WIDTH 12
#define IMAGE_HEIGHT 10

/* Options on the host and in one process, unless they say otherwise. */
#define OPTIONS(...) ((struct hpcload_options){.size = sizeof(struct hpcload_options), __VA_ARGS__})
#define FIELD(...)                                                \
    {                                                             \
        .size = sizeof(struct hpcload_field_options), __VA_ARGS__ \
    }
#define IMAGES(...) \
    (&(struct hpcload_image_options){.size = sizeof(struct hpcload_image_options), __VA_ARGS__})
#define ARRAY(...) (&(struct hpcload_array){.size = sizeof(struct hpcload_array), __VA_ARGS__})
#define FIELDS(array) .fields = (array), .field_count = COUNT_OF(array)

#define assert_works(call)                        \
    do {                                          \
        if ((call) < 0)                           \
            fail_msg("%s", hpcload_last_error()); \
    } while (0)

/* A path that stays valid for the next 63 calls. */
const char *path_of(const char *format, ...) PRINTF_LIKE(1);

/* An RGB image of noise, a JPEG or a PNG as its name says. */
void write_image(const char *path, uint64_t seed);
/* ROOT/c0/000.png, ROOT/c1/001.jpg and so on: three classes, with `count` images in all. */
void write_classes(const char *root, size_t count);
/* `type` and `shape` are as in the header: "<f4" and "2, 3". */
void write_npy(const char *path, const char *type, const char *shape, const void *data,
               size_t bytes);
/* With frames of 4 kB, so that a small pack has many, and members that span them. */
void write_pack(const char *folder, const char *path, int level);

/* A column of two chunks, the second a slice: for the format "z" it is "a", "bc", "def", and for
 * "i" it is 0, 1, 3. It starts anew whenever its schema is asked for. */
struct test_column {
    struct ArrowArrayStream stream;
    const char *format;
    int next, unreleased; /* chunks */
    bool fails;           /* in the place of the second */
};

struct test_column make_column(const char *format);

struct hpcload *open_loader(struct hpcload_options options);
void assert_refused(struct hpcload_options options, int status, const char *message_part);
struct hpcload_stats stats_of(const struct hpcload *loader);

/* Up to `steps` batches, stopping after the end of an epoch: each field's bytes, batch by batch. */
struct buf take_batches(struct hpcload *loader, size_t steps);
/* The same for one field alone. */
struct buf take_field(struct hpcload *loader, const char *name, size_t steps);
/* A whole epoch of a loader that is opened for it. */
struct buf take_epoch(struct hpcload_options options);

/* These free their buffers. */
void assert_same(struct buf a, struct buf b);
void assert_different(struct buf a, struct buf b);
void assert_holds(struct buf got, const void *expected, size_t bytes);

/* The loader must fail within an epoch. It is closed. */
void assert_epoch_fails(struct hpcload *loader, int status, const char *message_part);
