/* The samples of a loader. Once it is open it never changes, and any thread may fill from it. */
#pragma once

#include "load/dataset/samples.h"
#include "load/fields/field.h"

struct dataset {
    struct file_store store;
    struct samples samples;
    struct field *fields;
    size_t field_count;
    uint8_t fill_order[HPCLOAD_MAX_FIELDS];
    unsigned view_count;                   /* 0 where no field draws */
    struct layout layout;                  /* yet to be placed */
    const struct column *labels, *indices; /* NULL where there is no such column */

    uint64_t total;   /* samples in the data */
    uint64_t *subset; /* NULL, or `count` of their numbers */
    bool *repeats;    /* NULL, or for each of those whether it came earlier too */
    uint64_t count;
    uint64_t data_hash; /* the same for a folder and its archives, wherever they lie */
};

/* `dataset` must be zeroed, must not move, and must be closed after a failure too. */
int dataset_open(struct dataset *dataset, const struct hpcload_options *options, struct error *err);
void dataset_close(struct dataset *dataset);

/* The number in the data of the subset's sample `i`. */
static inline uint64_t dataset_sample(const struct dataset *dataset, uint64_t i)
{
    return dataset->subset ? dataset->subset[i] : i;
}

/* 0, or where that sample came earlier in the subset too, a number that only this repeat has. */
static inline uint64_t dataset_repeat(const struct dataset *dataset, uint64_t i)
{
    return dataset->repeats && dataset->repeats[i] ? i : 0;
}

/* Writes every column of one sample. */
int dataset_fill(const struct dataset *dataset, struct workspace *space,
                 struct sample_target *target, struct error *err);
