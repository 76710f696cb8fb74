/* Epochs that are not each sample once: the options `weights`, `balanced`, `repeats` and
 * `epoch_samples`, checked and made into what order.h draws from. */
#pragma once

#include "load/dataset/dataset.h"
#include "load/dataset/order.h"

struct sampling {
    struct order_sampling draws;
    double *weight_sums;
    uint64_t hash; /* of the settings, for states; 0 without any */
};

/* Sets the `count`, `shuffle` and `sampling` of `order`. `sampling` must be zeroed, must not move,
 * and must be freed after a failure too. */
int sampling_open(struct sampling *sampling, const struct dataset *dataset,
                  const struct hpcload_options *options, struct sample_order *order,
                  struct error *err);
void sampling_free(struct sampling *sampling);

/* Refuses options that contradict each other, before any data is listed. */
int sampling_check_options(const struct hpcload_options *options, struct error *err);
