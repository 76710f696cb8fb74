/* Trains a linear classifier on the GPU, on batches that libhpcload delivers there.
 *
 *     nvcc -O2 -arch=native train.cu -I PREFIX/include -L PREFIX/lib -lhpcload \
 *         -Xlinker -rpath=PREFIX/lib -o train
 *     ./train DATA
 *
 * DATA is as for train.c. The host never waits for the device during an epoch: hpcload_next makes
 * the stream wait for a batch, and hpcload_release makes the loader wait for the stream. */
#include <hpcload.h>

#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>

constexpr int epochs = 5, batch_size = 128, block_threads = 256;
constexpr float first_rate = 0.2f;

struct model {
    int pixels, classes;
    float *weights; /* [classes][pixels + 1], with the bias last */
    float *scores;  /* [batch_size][classes], and then the loss's gradient by them */
    unsigned *right;
};

static int check(int status)
{
    if (status < 0) {
        fprintf(stderr, "train: %s\n", hpcload_last_error());
        exit(1);
    }
    return status;
}

static void check_cuda(cudaError_t result)
{
    if (result != cudaSuccess) {
        fprintf(stderr, "train: %s\n", cudaGetErrorString(result));
        exit(1);
    }
}

static __device__ int thread_number()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

/* A thread for each class of each sample. */
static __global__ void score(model m, const float *images, int samples)
{
    int i = thread_number();
    if (i >= samples * m.classes)
        return;
    const float *image = images + i / m.classes * m.pixels;
    const float *weights = m.weights + i % m.classes * (m.pixels + 1);
    float sum = weights[m.pixels];
    for (int p = 0; p < m.pixels; p++)
        sum += weights[p] * image[p];
    m.scores[i] = sum;
}

/* A thread for each sample. */
static __global__ void judge(model m, const int64_t *labels, int samples)
{
    int i = thread_number();
    if (i >= samples)
        return;
    float *scores = m.scores + i * m.classes;
    int best = 0;
    for (int c = 1; c < m.classes; c++)
        best = scores[c] > scores[best] ? c : best;
    atomicAdd(m.right, best == labels[i] ? 1u : 0u);

    float top = scores[best], sum = 0;
    for (int c = 0; c < m.classes; c++)
        sum += scores[c] = expf(scores[c] - top);
    for (int c = 0; c < m.classes; c++)
        scores[c] = scores[c] / sum - (c == labels[i] ? 1.0f : 0.0f);
}

/* A thread for each weight. */
static __global__ void learn(model m, const float *images, int samples, float rate)
{
    int i = thread_number(), c = i / (m.pixels + 1), p = i % (m.pixels + 1);
    if (c >= m.classes)
        return;
    float gradient = 0;
    for (int s = 0; s < samples; s++)
        gradient += m.scores[s * m.classes + c] * (p < m.pixels ? images[s * m.pixels + p] : 1.0f);
    m.weights[i] -= rate * gradient / samples;
}

static int blocks_for(int threads)
{
    return (threads + block_threads - 1) / block_threads;
}

/* Returns the percentage of right predictions. With a `rate` of 0 nothing is learnt. */
static double run_epoch(model m, hpcload *loader, cudaStream_t stream, float rate)
{
    check_cuda(cudaMemsetAsync(m.right, 0, sizeof *m.right, stream));
    hpcload_batch *batch;
    while (check(hpcload_next(loader, stream, &batch))) {
        int samples = static_cast<int>(hpcload_batch_samples(batch));
        auto images = static_cast<const float *>(hpcload_batch_find(batch, "image")->data);
        auto labels = static_cast<const int64_t *>(hpcload_batch_find(batch, "label")->data);

        score<<<blocks_for(samples * m.classes), block_threads, 0, stream>>>(m, images, samples);
        judge<<<blocks_for(samples), block_threads, 0, stream>>>(m, labels, samples);
        if (rate > 0)
            learn<<<blocks_for(m.classes * (m.pixels + 1)), block_threads, 0, stream>>>(
                m, images, samples, rate);
        check_cuda(cudaGetLastError());
        check(hpcload_release(batch, stream));
    }

    unsigned right;
    check_cuda(cudaMemcpyAsync(&right, m.right, sizeof right, cudaMemcpyDeviceToHost, stream));
    check_cuda(cudaStreamSynchronize(stream));
    return 100.0 * right / static_cast<double>(hpcload_get_info(loader)->samples);
}

static hpcload *open_split(const char *data, const char *split, bool training)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", data, split);

    hpcload_image_options images = {};
    images.size = sizeof images;
    images.channels = 1;
    images.dtype = HPCLOAD_FLOAT32;

    hpcload_options options = {};
    options.size = sizeof options;
    options.path = path;
    options.format = HPCLOAD_CLASS_FOLDERS;
    options.image = &images;
    options.batch_size = batch_size;
    options.shuffle = training;
    options.exact = !training;
    options.world_size = 1;
    options.device = "cuda:0";

    hpcload *loader;
    check(hpcload_open(&options, &loader));
    return loader;
}

static model shape_for(const hpcload *loader)
{
    const hpcload_info *info = hpcload_get_info(loader);
    model m = {};
    m.pixels = static_cast<int>(info->fields[0]->shape[2] * info->fields[0]->shape[3]);
    m.classes = static_cast<int>(info->class_count);
    return m;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: train DATA\n", stderr);
        return 2;
    }
    hpcload *train = open_split(argv[1], "train", true);
    hpcload *test = open_split(argv[1], "test", false);
    model m = shape_for(train);
    if (shape_for(test).pixels != m.pixels || shape_for(test).classes != m.classes) {
        fputs("train: train/ and test/ differ in their image size or classes\n", stderr);
        return 1;
    }

    cudaStream_t stream;
    size_t weight_bytes = sizeof(float) * m.classes * (m.pixels + 1);
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    check_cuda(cudaMalloc(&m.weights, weight_bytes));
    check_cuda(cudaMalloc(&m.scores, sizeof(float) * batch_size * m.classes));
    check_cuda(cudaMalloc(&m.right, sizeof *m.right));
    check_cuda(cudaMemsetAsync(m.weights, 0, weight_bytes, stream));

    printf("training on %s\n", hpcload_get_info(train)->device_name);
    for (int epoch = 0; epoch < epochs; epoch++)
        printf("epoch %d: %.1f%% right while training\n", epoch + 1,
               run_epoch(m, train, stream, first_rate / (epoch + 1)));
    printf("test accuracy: %.1f%%\n", run_epoch(m, test, stream, 0));

    hpcload_close(train);
    hpcload_close(test);
    cudaFree(m.weights);
    cudaFree(m.scores);
    cudaFree(m.right);
    cudaStreamDestroy(stream);
    return 0;
}
