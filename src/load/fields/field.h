/* One field of the samples: which file or rows each has, and how they become an array. */
#pragma once

#include "load/fields/layout.h"
#include "load/files/file_store.h"
#include "load/tensor/tensor.h"

#define FIELD_HEADER_BYTES 256

/* One of the files that ROWS or TOKENS are cut from. */
struct array_file {
    struct file_entry item;
    struct tensor_view view;
    uint64_t end; /* samples in this file and those before it */
};

struct field {
    enum hpcload_kind kind;
    const char *name;
    uint64_t count;         /* of samples */
    struct file_list files; /* one for each sample; for ROWS and TOKENS, one for each array */
    bool has_rows;          /* it was given as arrays */
    uint64_t rows_identity; /* then the same for the same arrays */
    size_t column;          /* in the layout; BYTES has the next one too */

    unsigned view; /* which of the sample's draws it takes */
    /* `views` makes copies of a field. They follow it, and share its list of files. */
    bool has_copies, is_copy;

    /* IMAGE, and of `spec` and `first` the geometry for masks */
    struct image_spec spec;
    bool upright;
    struct recipe recipe; /* its own, which `spec` may point to */
    struct normalizer normalizer;
    const struct file_entry *first_item; /* the first that is an image, or NULL */
    struct image_info first;
    bool has_grey_png; /* as far as a few files show */

    /* MASK, and ROWS that were given as masks */
    bool is_mask;
    const struct field *image; /* that it moves with, or NULL */
    /* TENSOR and ROWS that are transformed. They are read and moved as masks are. */
    bool is_raster;
    bool blends; /* resizing mixes its values */
    enum hpcload_dtype stored_type;
    uint32_t stored_dims;
    struct array_normalizer to_floats; /* without a `type` if it keeps its own */
    float *means;                      /* and then the stds, for `to_floats` */
    uint32_t y_dim;                    /* the height's dimension */

    /* TENSOR: a file that starts with this header can be read straight into the batch. */
    uint8_t header[FIELD_HEADER_BYTES];
    size_t header_bytes;

    /* ROWS and TOKENS */
    struct array_file *arrays;
    uint64_t stride;

    /* CUSTOM */
    hpcload_decode_fn *decode;
    void *context;

    const struct file_entry *model; /* the sample that the shape was taken from, or NULL */
};

/* What one thread needs to fill fields. */
struct workspace {
    struct file_reader reader;
    struct image_decoder images;
    struct buf scratch, dense, converted;

    /* Of the sample at hand. */
    struct image_draw draws[HPCLOAD_MAX_FIELDS]; /* by view */
    struct image_info seen[HPCLOAD_MAX_FIELDS];  /* its images, by column */
    const struct file_entry *last_files;         /* of the field that was filled last */
    bool is_read;         /* the field at hand has those, and so is read already */
    struct raster raster; /* the last mask or array */
};

/* Forgets the last sample, but for `draws`. */
void workspace_begin_sample(struct workspace *space);
struct workspace workspace_over(const struct file_store *store);
void workspace_free(struct workspace *space);

/* Where one sample goes. */
struct sample_target {
    const struct layout *layout;
    void *block;
    size_t place;
    uint64_t sample, key;
    uint64_t repeat; /* see dataset_repeat */

    /* Of the field at hand, set by field_fill. */
    const struct column *column;
    void *out;
};

/* Takes a field that views_plan has seen, finds its type and shape, and adds its columns.
 * If `tolerant`, it looks past bad samples for one to take them from. */
int field_settle(struct field *field, const struct hpcload_field_options *options, bool tolerant,
                 struct file_store *store, struct layout *layout, struct error *err);
void field_free(struct field *field);

/* An error starts with the sample's name. */
int field_fill(const struct field *field, struct workspace *space, struct sample_target *target,
               struct error *err);

struct file_name field_sample_name(const struct field *field, const struct file_store *store,
                                   uint64_t sample);

/* Whether these options ask for anything but the defaults. */
bool field_image_options_used(const struct hpcload_image_options *options);

/* Sets the field's `recipe`, and its `spec` with its defaults but unchecked. */
int field_image_spec(struct field *field, const struct hpcload_image_options *options,
                     struct error *err);
bool field_image_normalises(const struct hpcload_image_options *options);
/* Writes a mean and a std for each of the result's channels. */
int field_image_means(const struct hpcload_image_options *options, size_t channels, float *means,
                      float *stds, struct error *err);
enum hpcload_dtype field_image_type(const struct hpcload_field_options *options);

/* Looks at a few files of an image field, for `first` and `has_grey_png`. A bad one is no error. */
void field_image_peek(struct field *field, const struct hpcload_field_options *options,
                      const struct file_store *store);

/* Whether the first samples of a TENSOR or ROWS field can be read, and what they are. */
bool field_raster_peek(const struct field *field, struct file_store *store,
                       struct tensor_view *sample);
/* Finds the `y_dim` and `first` of an array that is transformed. */
int field_raster_orient(struct field *field, const struct hpcload_image_options *options,
                        const struct tensor_view *sample, struct error *err);

/* ---- The kinds. Their errors leave the name to field.c. ---- */

struct field_setup {
    struct field *field;
    const struct hpcload_field_options *options;
    bool tolerant;
    struct file_store *store;
    struct workspace space;
    int (*adopt)(struct field_setup *, const struct tensor_view *, struct error *); /* see below */
    struct column column, extra; /* the second counts if it has a name */
};

/* Each kind has a file that defines its row, and field.c lists the rows. */
struct field_kind {
    const char *name;     /* of a field that has no other */
    const char *suffixes; /* that give a file this kind, or NULL */
    bool draws;           /* it may use random numbers */
    bool has_arrays;      /* its samples are cut from a few files */
    bool reads;           /* else `fill` finds the sample's file in space->reader.file */

    /* Sets the type and shape of job->column. */
    int (*settle)(struct field_setup *job, struct error *err);
    /* Writes one sample to target->out, on any thread. */
    int (*fill)(const struct field *field, struct workspace *space,
                const struct sample_target *target, struct error *err);
};

extern const struct field_kind field_image, field_tensor, field_integer, field_bytes, field_custom,
    field_rows, field_tokens, field_mask, field_raster;

/* NULL for an unknown kind. AUTO has an empty row. */
const struct field_kind *field_kind(enum hpcload_kind kind);
const char *field_suffixes(enum hpcload_kind kind);
/* By what follows the last dot of a name or a suffix; BYTES if no kind has that. */
enum hpcload_kind field_kind_of_name(const char *name, size_t len);

static inline bool field_draws(const struct field *field)
{
    return field->is_mask || field->is_raster || field_kind(field->kind)->draws;
}

/* Takes the field's type and shape from the file in job->space.reader.file. */
typedef int field_learn_fn(struct field_setup *job, struct error *err);
/* Loads a sample that can serve as the model, and calls `learn` on it last. */
int field_learn(struct field_setup *job, field_learn_fn *learn, struct error *err);

/* Takes from `view` what the caller has left open of the type and shape; the rest must agree. */
int field_adopt_shape(struct field_setup *job, const struct tensor_view *view, struct error *err);
int field_check_shape(const struct tensor_view *view, const struct column *wanted,
                      struct error *err);

/* What masks and transformed arrays share. The first calls `adopt` on a sample that can serve as
 * the model, and the second reads a sample into space->raster. */
typedef int field_adopt_fn(struct field_setup *job, const struct tensor_view *view,
                           struct error *err);
int field_mask_learn(struct field_setup *job, field_adopt_fn *adopt, struct error *err);
int field_mask_read(const struct field *field, struct workspace *space, uint64_t sample,
                    struct error *err);
/* Its width, height and channels, if they are sound. */
int field_mask_shape(const struct field *field, const struct tensor_view *view,
                     struct image_shape *shape, struct error *err);
/* Settles the spec for a sample, and so its `result`. */
int field_mask_find_result(struct field_setup *job, const struct image_subject *subject,
                           enum hpcload_dtype type, struct error *err);

/* Opens the files of a field as arrays, with `count` samples in each. A file without a NumPy header
 * goes to `view_raw`, unless that is NULL. */
typedef int field_view_fn(const struct field_setup *job, struct array_file *array,
                          const uint8_t *head, size_t head_bytes, uint64_t file_bytes,
                          struct error *err);
typedef int field_count_fn(struct field_setup *job, const struct array_file *array, uint64_t *count,
                           struct error *err);
int field_array_open(struct field_setup *job, field_view_fn *view_raw, field_count_fn *count,
                     struct error *err);
/* Reads what `view` shows of an array, in the host's byte order. */
int field_array_read(struct workspace *space, const struct array_file *array,
                     struct tensor_view view, void *out, struct error *err);
/* The array that holds a sample, and the sample's number in it. */
const struct array_file *field_array_of(const struct field *field, uint64_t sample,
                                        uint64_t *number);
