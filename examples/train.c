/* Trains a small classifier on the batches of libhpcload.
 *
 *     cc -O2 train.c $(pkg-config --cflags --libs hpcload) -lm -o train
 *     ./train DATA
 *
 * DATA is a folder, a pack or a tar with train/ and test/, each holding a folder of small images of
 * one size for each class. The network runs on the CPU, so that this builds anywhere. Where there
 * is a GPU, the batches are still delivered to it, and fetched back: see train.cu for the real use.
 */
#include <hpcload.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define EPOCHS 3
#define BATCH_SIZE 256
#define HIDDEN 64
#define FIRST_RATE 0.01f

/* One hidden layer. Each layer's last input is a constant 1, whose weights are its bias. */
struct network {
    size_t pixels, classes;
    float (*first)[HIDDEN];  /* [pixels + 1] */
    float (*second)[HIDDEN]; /* [classes]; hidden unit 0 is the constant */
    float hidden[HIDDEN];
    float *chances; /* [classes] */
};

static void *allocate(size_t count, size_t bytes)
{
    void *memory = calloc(count, bytes);
    if (!memory) {
        fputs("train: out of memory\n", stderr);
        exit(1);
    }
    return memory;
}

static int check(int status)
{
    if (status < 0) {
        fprintf(stderr, "train: %s\n", hpcload_last_error());
        exit(1);
    }
    return status;
}

static void randomise(float (*weights)[HIDDEN], size_t rows, float reach)
{
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < HIDDEN; j++)
            weights[i][j] = reach * (2 * (float)rand() / (float)RAND_MAX - 1);
}

static struct network make_network(size_t pixels, size_t classes)
{
    struct network net = {
        .pixels = pixels,
        .classes = classes,
        .first = allocate(pixels + 1, sizeof *net.first),
        .second = allocate(classes, sizeof *net.second),
        .chances = allocate(classes, sizeof *net.chances),
    };
    randomise(net.first, pixels, sqrtf(6.0f / (float)pixels));
    randomise(net.second, classes, sqrtf(3.0f / HIDDEN));
    return net;
}

static void add_scaled(float *restrict to, const float *restrict from, float scale)
{
    for (size_t j = 0; j < HIDDEN; j++)
        to[j] += scale * from[j];
}

/* Leaves each class's probability in `chances`, and returns the likeliest. */
static size_t predict(struct network *net, const float *image)
{
    for (size_t j = 0; j < HIDDEN; j++)
        net->hidden[j] = net->first[net->pixels][j];
    for (size_t i = 0; i < net->pixels; i++)
        if (image[i] != 0)
            add_scaled(net->hidden, net->first[i], image[i]);
    for (size_t j = 0; j < HIDDEN; j++)
        net->hidden[j] = fmaxf(net->hidden[j], 0);
    net->hidden[0] = 1;

    size_t best = 0;
    for (size_t c = 0; c < net->classes; c++) {
        net->chances[c] = 0;
        for (size_t j = 0; j < HIDDEN; j++)
            net->chances[c] += net->second[c][j] * net->hidden[j];
        if (net->chances[c] > net->chances[best])
            best = c;
    }

    float top = net->chances[best], sum = 0;
    for (size_t c = 0; c < net->classes; c++)
        sum += net->chances[c] = expf(net->chances[c] - top);
    for (size_t c = 0; c < net->classes; c++)
        net->chances[c] /= sum;
    return best;
}

/* One step of gradient descent on the cross-entropy of the last prediction. */
static void learn(struct network *net, const float *image, size_t label, float rate)
{
    float step[HIDDEN] = {0};
    for (size_t c = 0; c < net->classes; c++) {
        float pull = rate * ((float)(c == label) - net->chances[c]);
        add_scaled(step, net->second[c], pull);
        add_scaled(net->second[c], net->hidden, pull);
    }
    for (size_t j = 0; j < HIDDEN; j++)
        if (j == 0 || net->hidden[j] == 0)
            step[j] = 0;

    add_scaled(net->first[net->pixels], step, 1);
    for (size_t i = 0; i < net->pixels; i++)
        if (image[i] != 0)
            add_scaled(net->first[i], step, image[i]);
}

/* Returns the percentage of right predictions. With a `rate` of 0 nothing is learnt. */
static double run_epoch(struct network *net, struct hpcload *loader, float rate)
{
    float *images = allocate(BATCH_SIZE * net->pixels, sizeof *images);
    int64_t labels[BATCH_SIZE];
    size_t seen = 0, right = 0;

    struct hpcload_batch *batch;
    while (check(hpcload_next(loader, NULL, &batch))) {
        size_t samples = hpcload_batch_samples(batch);
        check(hpcload_batch_to_host(batch, 0, NULL, images));
        check(hpcload_batch_to_host(batch, 1, NULL, labels));
        check(hpcload_release(batch, NULL));

        for (size_t i = 0; i < samples; i++) {
            const float *image = images + i * net->pixels;
            right += predict(net, image) == (size_t)labels[i];
            if (rate > 0)
                learn(net, image, (size_t)labels[i], rate);
        }
        seen += samples;
    }
    free(images);
    return 100.0 * (double)right / (double)seen;
}

static struct hpcload *open_split(const char *data, const char *split, bool training)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", data, split);

    const struct hpcload_image_options grey_floats = {
        .size = sizeof grey_floats,
        .channels = 1,
        .dtype = HPCLOAD_FLOAT32,
    };
    const struct hpcload_options options = {
        .size = sizeof options,
        .path = path,
        .format = HPCLOAD_CLASS_FOLDERS,
        .image = &grey_floats,
        .batch_size = BATCH_SIZE,
        .shuffle = training,
        .exact = !training,
        .world_size = 1,
    };
    struct hpcload *loader;
    check(hpcload_open(&options, &loader));
    return loader;
}

static size_t pixels_of(const struct hpcload_info *info)
{
    const int64_t *shape = info->fields[0]->shape;
    return (size_t)(shape[2] * shape[3]);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: train DATA\n", stderr);
        return 2;
    }
    struct hpcload *train = open_split(argv[1], "train", true);
    struct hpcload *test = open_split(argv[1], "test", false);
    const struct hpcload_info *info = hpcload_get_info(train), *test_info = hpcload_get_info(test);
    if (pixels_of(info) != pixels_of(test_info) || info->class_count != test_info->class_count) {
        fputs("train: train/ and test/ differ in their image size or classes\n", stderr);
        return 1;
    }

    printf("%llu images in %zu classes\n", (unsigned long long)info->samples, info->class_count);
    if (info->device >= 0)
        printf("batches went through the GPU (%s)\n", info->device_name);
    else
        printf("batches stayed on the host: %s\n", info->device_note);

    struct network net = make_network(pixels_of(info), info->class_count);
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        double accuracy = run_epoch(&net, train, FIRST_RATE / (float)(1 << 2 * epoch));
        printf("epoch %d: %.1f%% right while training\n", epoch + 1, accuracy);
    }
    printf("test accuracy: %.1f%%\n", run_epoch(&net, test, 0));

    hpcload_close(train);
    hpcload_close(test);
    free(net.first);
    free(net.second);
    free(net.chances);
    return 0;
}
