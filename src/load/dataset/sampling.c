#include "load/dataset/sampling.h"

#include "load/dataset/sample_loader.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_EPOCH_SAMPLES (UINT64_C(1) << 62)

static bool has_weights(const struct hpcload_options *options)
{
    return options->weights || options->balanced;
}

static bool is_drawn(const struct hpcload_options *options)
{
    return has_weights(options) || options->repeats > 1 || options->epoch_samples;
}

int sampling_check_options(const struct hpcload_options *options, struct error *err)
{
    bool random = options->shuffle || has_weights(options);
    if (options->fed &&
        (options->shuffle || options->drop_last || options->exact || is_drawn(options)))
        return error_set(err, ERR_USAGE,
                         "a loader that is `fed` has no order of its own, so it takes none of "
                         "`shuffle`, `drop_last`, `exact`, `weights`, `repeats` and their kin");
    if (!options->weights != !options->weight_count)
        return error_set(err, ERR_USAGE, "the list in `weights` is empty");
    if (options->weights && options->balanced)
        return error_set(err, ERR_USAGE, "give `weights` or `balanced`, not both");
    if (options->epoch_samples && !random)
        return error_set(err, ERR_USAGE,
                         "`epoch_samples` needs `shuffle` or `weights`: for the same samples in "
                         "every epoch, give `indices`");
    if (options->exact && random && is_drawn(options))
        return error_set(err, ERR_USAGE,
                         "`exact` gives every sample, but with `weights`, `epoch_samples` or "
                         "shuffled `repeats` an epoch is a random draw");
    return 0;
}

static int compare_labels(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

/* How many of the sorted labels are below `label`, or with `too` at most that. */
static size_t count_below(const int64_t *sorted, size_t count, int64_t label, bool too)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (sorted[middle] < label || (too && sorted[middle] == label))
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static int weigh_by_class(const struct dataset *dataset, double *weights, struct error *err)
{
    size_t count = dataset->count;
    int64_t *labels = calloc(count, 2 * sizeof *labels);
    if (!labels)
        return error_set(err, ERR_NOMEM, "balancing the classes");

    int rc = sample_loader_labels(dataset, labels, err);
    if (!rc) {
        int64_t *sorted = memcpy(labels + count, labels, count * sizeof *labels);
        qsort(sorted, count, sizeof *sorted, compare_labels);
        for (size_t i = 0; i < count; i++)
            weights[i] = 1 / (double)(count_below(sorted, count, labels[i], true) -
                                      count_below(sorted, count, labels[i], false));
    }
    free(labels);
    return rc ? error_prefix(err, "cannot balance the classes") : 0;
}

static int copy_weights(const struct dataset *dataset, const struct hpcload_options *options,
                        double *weights, struct error *err)
{
    if (options->weight_count != dataset->count) {
        error_record(err, ERR_USAGE, 0, "there are %zu `weights` for %" PRIu64 " samples",
                     options->weight_count, dataset->count);
        return error_hint(err, dataset->subset ? "give one for each of `indices`"
                                               : "give one for each sample, not for each class");
    }
    for (size_t i = 0; i < dataset->count; i++)
        if (!isfinite(weights[i] = options->weights[i]) || weights[i] < 0)
            return error_set(err, ERR_USAGE, "weight %zu is %g, but must be finite and 0 or more",
                             i, weights[i]);
    return 0;
}

/* As shares of the greatest, so that the sums neither overflow nor lose their precision. */
static int add_up(double *weights, size_t count, struct error *err)
{
    double greatest = 0, sum = 0;
    for (size_t i = 0; i < count; i++)
        greatest = MAX_OF(greatest, weights[i]);
    if (greatest == 0)
        return error_set(err, ERR_USAGE, "all `weights` are 0");
    for (size_t i = 0; i < count; i++)
        weights[i] = sum += weights[i] / greatest;
    return 0;
}

static int sum_weights(struct sampling *sampling, const struct dataset *dataset,
                       const struct hpcload_options *options, struct error *err)
{
    double *sums = sampling->weight_sums = calloc(dataset->count, sizeof *sums);
    if (!sums)
        return error_set(err, ERR_NOMEM, "copying the weights");
    int rc = options->balanced ? weigh_by_class(dataset, sums, err)
                               : copy_weights(dataset, options, sums, err);
    return rc ? rc : add_up(sums, dataset->count, err);
}

/* The same in either byte order. */
static uint64_t hash_draws(const struct order_sampling *draws)
{
    uint64_t hash = order_key(draws->samples, draws->repeats, 0);
    for (size_t i = 0; draws->weight_sums && i < draws->samples; i++) {
        uint64_t bits;
        memcpy(&bits, &draws->weight_sums[i], sizeof bits);
        hash = order_repeat_key(hash + 1, bits);
    }
    return hash;
}

int sampling_open(struct sampling *sampling, const struct dataset *dataset,
                  const struct hpcload_options *options, struct sample_order *order,
                  struct error *err)
{
    order->count = options->epoch_samples ? options->epoch_samples : dataset->count;
    order->shuffle = options->shuffle || has_weights(options);
    if (!is_drawn(options))
        return 0;

    /* In a fixed order, an epoch of the data's length would never reach the last samples. */
    uint64_t repeats = MAX_OF(options->repeats, 1);
    if ((!order->shuffle && __builtin_mul_overflow(order->count, repeats, &order->count)) ||
        order->count > MAX_EPOCH_SAMPLES)
        return error_set(err, ERR_USAGE, "an epoch has at most 2^62 samples");
    if (has_weights(options) && sum_weights(sampling, dataset, options, err))
        return err->code;

    sampling->draws = (struct order_sampling){dataset->count, repeats, sampling->weight_sums};
    sampling->hash = hash_draws(&sampling->draws);
    order->sampling = &sampling->draws;
    return 0;
}

void sampling_free(struct sampling *sampling)
{
    free(sampling->weight_sums);
}
