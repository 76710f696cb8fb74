/* libhpcload: batches of training data, decoded on worker threads and delivered in host or GPU
 * memory. Build with `cc train.c $(pkg-config --cflags --libs hpcload)`.
 *
 *     struct hpcload_options options = {.size = sizeof options, .path = "train", .batch_size = 64};
 *     struct hpcload *loader;
 *     struct hpcload_batch *batch;
 *     int rc = hpcload_open(&options, &loader);
 *     for (int epoch = 0; rc == 0 && epoch < 10; epoch++)
 *         while ((rc = hpcload_next(loader, stream, &batch)) > 0) {
 *             train(hpcload_batch_field(batch, 0)->data, hpcload_batch_field(batch, 1)->data);
 *             hpcload_release(batch, stream);
 *         }
 *     if (rc < 0)
 *         fprintf(stderr, "%s\n", hpcload_last_error());
 *     hpcload_close(loader);
 *
 * Errors. A call that fails returns a negative enum hpcload_status. The library never prints, exits
 * or aborts.
 *
 * Structures. One that the caller allocates starts with `size`, which must be set to its sizeof.
 * Members are only ever added at the end, and zero always means the default.
 *
 * Threads. Use a loader from one thread at a time, except where a call says otherwise. Loaders are
 * independent of each other. A loader does not survive fork: in the child, calls that could block
 * fail with HPCLOAD_ERROR_FORKED.
 *
 * Streams. `stream` is a CUstream or cudaStream_t of the device's primary context, and NULL is the
 * legacy default stream: code that is compiled with per-thread default streams must pass
 * cudaStreamPerThread. It must not be capturing a graph. On the host it is ignored. Close a loader
 * on a GPU before cudaDeviceReset and before exit, since its workers write to the driver's memory.
 */
#ifndef HPCLOAD_H
#define HPCLOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Grows with each release that adds to this header. A program runs with that release or a later
 * one. */
#define HPCLOAD_API_VERSION 3

#define HPCLOAD_MAX_DIMS 8    /* of a field, the batch dimension included */
#define HPCLOAD_MAX_FIELDS 32 /* of a batch */
#define HPCLOAD_STATE_MAX_BYTES 128

enum hpcload_status {
    HPCLOAD_OK = 0,
    HPCLOAD_ERROR_MEMORY = -1,
    HPCLOAD_ERROR_IO = -2,          /* a file is missing or cannot be read */
    HPCLOAD_ERROR_USAGE = -3,       /* an option or a call makes no sense */
    HPCLOAD_ERROR_DATA = -4,        /* a sample, an archive or a state is damaged or does not fit */
    HPCLOAD_ERROR_TOO_NEW = -5,     /* a later release wrote it, or set an option that is unknown */
    HPCLOAD_ERROR_UNSUPPORTED = -6, /* valid data in a format that the library does not read */
    HPCLOAD_ERROR_DEVICE = -7,      /* there is no GPU, or its driver failed */
    HPCLOAD_ERROR_FORKED = -8,
};

enum hpcload_dtype {
    HPCLOAD_DTYPE_DEFAULT,
    HPCLOAD_UINT8,
    HPCLOAD_INT8,
    HPCLOAD_UINT16,
    HPCLOAD_INT16,
    HPCLOAD_UINT32,
    HPCLOAD_INT32,
    HPCLOAD_UINT64,
    HPCLOAD_INT64,
    HPCLOAD_FLOAT16,
    HPCLOAD_BFLOAT16,
    HPCLOAD_FLOAT32,
    HPCLOAD_FLOAT64,
    HPCLOAD_BOOL,
    HPCLOAD_COMPLEX64,
    HPCLOAD_COMPLEX128,
};

/* ---- Operations on images ---- */

/* Each gives the bytes that torchvision gives for a Pillow image. Beside it stand the members that
 * it reads, with their defaults. Any other that is set is an error. */
enum hpcload_op_kind {
    /* Groups, of `ops`. */
    HPCLOAD_OP_SEQUENCE = 1,  /* in order; with a `chance` it is RandomApply */
    HPCLOAD_OP_RANDOM_CHOICE, /* `count` (1) of them by their `weight`; `distinct` */
    HPCLOAD_OP_RANDOM_ORDER,

    /* Geometry, which masks and arrays follow. */
    /* To `height` and `width`, or the shorter side to `shorter` and the longer to at most
     * `max_size`, or the longer to `max_size` alone; `interpolation` (bilinear). */
    HPCLOAD_OP_RESIZE,
    HPCLOAD_OP_CENTER_CROP, /* `height`, `width`; a smaller image is padded as by PAD */
    HPCLOAD_OP_RANDOM_CROP, /* `height`, `width`, `pad_if_needed`, and first a PAD */
    /* `height`, `width`, `scale` (0.08 to 1), `ratio` (3/4 to 4/3), `interpolation` (bilinear) */
    HPCLOAD_OP_RANDOM_RESIZED_CROP,
    HPCLOAD_OP_PAD, /* `padding`, `padding_mode`, `fill`, `mask_fill` */
    HPCLOAD_OP_HORIZONTAL_FLIP,
    HPCLOAD_OP_VERTICAL_FLIP,
    /* Anticlockwise by `amount` degrees; `expand`, `center`, `interpolation` (nearest), fills. */
    HPCLOAD_OP_ROTATE,
    /* Clockwise by `amount` degrees; `translate`, `scale` (1), `shear`, and the last three. */
    HPCLOAD_OP_AFFINE,

    /* Colour. For the first four, an `amount` of 1 changes nothing. */
    HPCLOAD_OP_BRIGHTNESS,
    HPCLOAD_OP_CONTRAST,
    HPCLOAD_OP_SATURATION,
    HPCLOAD_OP_SHARPNESS,
    HPCLOAD_OP_HUE,          /* by `amount` of a turn, from -0.5 to 0.5 */
    HPCLOAD_OP_COLOR_JITTER, /* `jitter` */
    HPCLOAD_OP_GRAYSCALE,    /* into `channels` (as many as before) */
    HPCLOAD_OP_SOLARIZE,     /* inverts the levels from `amount` up */
    HPCLOAD_OP_POSTERIZE,    /* keeps `amount` bits */
    HPCLOAD_OP_EQUALIZE,
    HPCLOAD_OP_AUTOCONTRAST,
    HPCLOAD_OP_INVERT,
    HPCLOAD_OP_GAUSSIAN_BLUR, /* a kernel of `height` by `width`, a sigma of `amount` (0.1 to 2) */
    HPCLOAD_OP_PILLOW_BLUR,   /* ImageFilter.GaussianBlur with a radius of `amount` (0.1 to 2) */

    /* torchvision's policies. All read `interpolation` (nearest) and the fills. */
    HPCLOAD_OP_RAND_AUGMENT,    /* `count` (2), `magnitude` (9), `bins` (31) */
    HPCLOAD_OP_TRIVIAL_AUGMENT, /* TrivialAugmentWide: `bins` (31) */
    HPCLOAD_OP_AUTO_AUGMENT,    /* `name`: "imagenet" (the default), "cifar10" or "svhn" */

    /* timm's. Both read `magnitude` (10), `magnitude_std`, `magnitude_max` (10), `interpolation`
     * (bilinear or bicubic), the fills, and the longest shift: `translate` (0.45), or for the
     * operations that count it in pixels `max_size` (250). */
    HPCLOAD_OP_TIMM_RAND_AUGMENT, /* `count` (2), each with a chance of 0.5; `increasing` */
    HPCLOAD_OP_TIMM_AUGMENT,      /* one AugmentOp by its `name`, such as "ShearX" */

    /* Sets boxes of the result to `fill`, in the result's units, or to `noise`. Only another
     * ERASE may follow. There are `min_count` (1) to `count` (as many) boxes, which together take
     * `scale` (0.02 to 0.33) of the area; `ratio` (0.3 to 3.3) is height over width. */
    HPCLOAD_OP_ERASE,
};

enum hpcload_interpolation {
    HPCLOAD_INTERPOLATION_DEFAULT,
    HPCLOAD_NEAREST,
    HPCLOAD_BILINEAR,
    HPCLOAD_BICUBIC,
    HPCLOAD_BILINEAR_OR_BICUBIC, /* either, at random */
    /* These only resize. */
    HPCLOAD_LANCZOS,
    HPCLOAD_BOX,
    HPCLOAD_HAMMING,
    HPCLOAD_NEAREST_FLOOR,    /* torch's "nearest", which takes a pixel's corner for its centre */
    HPCLOAD_BILINEAR_ALIASED, /* torch's without `antialias` */
};

enum hpcload_padding_mode {
    HPCLOAD_PAD_CONSTANT,
    HPCLOAD_PAD_EDGE,
    HPCLOAD_PAD_REFLECT,
    HPCLOAD_PAD_SYMMETRIC,
};

/* Standard normal numbers, for results that are floats. */
enum hpcload_noise {
    HPCLOAD_NOISE_NONE,
    HPCLOAD_NOISE_PER_BOX, /* one for each channel */
    HPCLOAD_NOISE_PER_PIXEL,
};

/* One entry of a list, which is an array: every entry has the same `size`. A pair of numbers is the
 * least and the greatest of a range, from which each sample draws; two zeros mean the default. */
struct hpcload_op {
    size_t size;
    enum hpcload_op_kind kind;
    double chance; /* the share of the samples that get it; the default is all */
    double weight; /* in a RANDOM_CHOICE; the default is 1 */

    const struct hpcload_op *ops;
    size_t op_count;
    int count, min_count;
    bool distinct; /* none is chosen twice */

    int height, width;
    int shorter[2]; /* a range, or one length and 0 */
    int max_size;
    int channels;
    enum hpcload_interpolation interpolation;
    double amount[2], scale[2], ratio[2];

    int padding[4]; /* left, top, right, bottom; a negative one crops */
    enum hpcload_padding_mode padding_mode;
    bool pad_if_needed;
    double fill[3];   /* of new pixels, by channel, from 0 to 255 */
    double mask_fill; /* the same in masks and arrays */
    enum hpcload_noise noise;

    double translate[2]; /* the longest shifts, as shares of the width and the height */
    double shear[4];     /* ranges of degrees, along x and along y */
    double center[2];    /* x and y, if `has_center` */
    bool has_center, expand;

    double jitter[4]; /* how far brightness, contrast, saturation and hue may move either way */

    const char *name;
    double magnitude;
    bool has_magnitude;   /* makes 0 mean 0 */
    double magnitude_std; /* INFINITY draws evenly from 0 to `magnitude` */
    double magnitude_max;
    int bins;
    bool increasing; /* timm's "inc1" */
    /* Follows torchvision's v2, which moves masks as tensors and rounds its policies' thresholds
     * differently. For the resizes, the warps and torchvision's policies. */
    bool v2;

    /* Gives what torchvision gives for a uint8 tensor, whose greys, hues and warps differ from a
     * Pillow image's. Any operation may have it. */
    bool as_tensor;
};

/* ---- Options ---- */

enum hpcload_transform {
    HPCLOAD_TRANSFORM_NONE, /* every image must have the given size, or the first one's */
    HPCLOAD_RANDOM_RESIZED_CROP,
    HPCLOAD_CENTER_CROP,
    HPCLOAD_RESIZE, /* the whole image, to height and width */
};

enum hpcload_layout {
    HPCLOAD_NCHW,
    HPCLOAD_NHWC,
};

/* What a number is divided by on its way to a float. */
enum hpcload_scaling {
    HPCLOAD_SCALE_PIXELS, /* 255, or 65535 for 16-bit grey; 1 for an array that is not uint8 */
    HPCLOAD_SCALE_NONE,
    HPCLOAD_SCALE_BY_TYPE, /* the largest of an integer type */
};

/* The order of a stored array's three dimensions. */
enum hpcload_axes {
    HPCLOAD_AXES_AUTO, /* told by the shape and the count of means, or else an error */
    HPCLOAD_CHW,
    HPCLOAD_HWC,
};

/* How images become tensors. The fields of one sample get the same geometry and, whatever their
 * sizes, the same random crop: to the pixel where a size is a multiple of the smallest. But fields
 * with the same files are views, each with draws of its own, if their settings are all the same or
 * their crops differ in `scale` or `ratio`.
 *
 * Arrays (TENSOR and ROWS of two or three dimensions) take these options too: their own, or where
 * the data has no images and their kind is AUTO, the loader's. They can be moved and normalised,
 * and keep their type unless a float is asked for. */
struct hpcload_image_options {
    size_t size;
    enum hpcload_transform transform;
    int height, width; /* after `transform` */
    int resize;        /* centre crop: first scale the shorter side to this; 0 does not scale */
    double scale[2];   /* random crop: the least and greatest share of the area; 0.08 and 1 */
    double ratio[2];   /* random crop: the least and greatest width over height; 3/4 and 4/3 */
    bool flip;         /* mirror half of the images */
    int channels;      /* 3 for RGB, the default, or 1 for grey */
    enum hpcload_layout layout;
    /* UINT8, FLOAT32, FLOAT16 or BFLOAT16. The default is FLOAT32 if `std` is set, else UINT8.
     * A float is (pixel / 255 - mean) / std for its channel, with 65535 for 16-bit grey; a `std` of
     * all zeros counts as 1. */
    enum hpcload_dtype dtype;
    float mean[3], std[3];
    uint64_t max_pixels; /* a larger image is a bad sample; the default is Pillow's 178,956,970 */
    double flip_chance;  /* mirror this share of the images, up to 1, whatever `flip` says */

    /* Carried out in order, after `transform` and the flip. They must leave every image with the
     * same size, which is the result's. `channels` is what they start from. */
    const struct hpcload_op *ops;
    size_t op_count;

    /* In the place of `mean` and `std`: one of each for every channel of the result, or for all. */
    const float *means, *stds;
    size_t mean_count;
    enum hpcload_scaling scaling;
    enum hpcload_axes axes; /* of arrays; their result has `layout` */
    bool refuse_grey16;     /* 16-bit grey, where we differ from Pillow, is a bad sample */
    bool adds_channel;      /* arrays of [H, W] come out with one, as from ToTensor */
    bool needs_bytes;       /* arrays must be UINT8, which ToPILImage would make of them */

    /* In the place of all the above: an array of options. A field is then decoded once and gives
     * NAME.0, NAME.1 and so on, each with draws of its own. So does its mask. */
    const struct hpcload_image_options *views;
    size_t view_count;
};

/* What a callback is given. It is all valid only during the call. */
struct hpcload_sample {
    const char *name;
    const void *data; /* the whole file */
    size_t bytes;
    uint64_t index;  /* in the data set */
    uint64_t random; /* for augmentation: differs with the seed, epoch, index, repeat and view */
    char *error;     /* where to say what is wrong with the sample */
    size_t error_bytes;
};

/* Fills all `out_bytes` of `out` and returns 0, or returns anything else for a bad sample. Worker
 * threads call it, several at once. It must not call the loader. */
typedef int hpcload_decode_fn(void *context, const struct hpcload_sample *sample, void *out,
                              size_t out_bytes);

/* An image file that the library cannot read, such as a GIF or a TIFF. The library owns this
 * structure, and it is all valid only during the call. */
struct hpcload_image_request {
    const void *data;
    size_t bytes;
    uint64_t max_pixels; /* a larger image will be refused, so need not be decoded */
    char *error;         /* where to say what is wrong with it */
    size_t error_bytes;
    bool upright; /* the field has that option: apply the file's orientation, if it has one */
};

/* A whole image, in dense rows from the top. */
struct hpcload_pixels {
    size_t size;
    const void *data;
    int height, width;
    int channels;             /* 1, or 3 for interleaved RGB */
    enum hpcload_dtype dtype; /* UINT8, or for grey UINT16 */
    const uint8_t *palette;   /* NULL, or the 256 RGB colours that one channel of bytes names */
};

/* Decodes a file, passes the result to hpcload_give_pixels and returns 0. Or it returns
 * HPCLOAD_ERROR_UNSUPPORTED for a format that it does not know, HPCLOAD_ERROR_MEMORY, or anything
 * else for a damaged file. It is called from hpcload_open on, by several threads at once, and must
 * make no other call on the loader. */
typedef int hpcload_read_image_fn(void *context, struct hpcload_image_request *request);

/* Copies the pixels. Only the function that was given `request` may call it. */
int hpcload_give_pixels(struct hpcload_image_request *request, const struct hpcload_pixels *pixels);

/* How a file becomes a field. B stands for the samples in a batch. */
enum hpcload_kind {
    HPCLOAD_KIND_AUTO, /* CUSTOM with `decode`, TOKENS with `window`, else by the file's suffix */
    HPCLOAD_IMAGE,     /* JPEG, PNG or WebP: [B, C, H, W] or [B, H, W, C] */
    HPCLOAD_TENSOR,    /* .npy or .pt, all of one type and shape: [B, ...] */
    HPCLOAD_INTEGER,   /* a decimal number as text, such as WebDataset's .cls: int64 [B] */
    HPCLOAD_BYTES,     /* uint8 [B, longest], padded with zeros, then NAME_size: int64 [B] */
    HPCLOAD_CUSTOM,    /* whatever `decode` makes of it: `dtype` [B, `shape`...] */
    HPCLOAD_ROWS,      /* one .npy whose first dimension counts the samples: [B, ...] */
    HPCLOAD_TOKENS,    /* windows of one file of integers, raw or .npy: int64 [B, window] */
    /* The numbers that a PNG, a grey JPEG, a tensor file or a row of `file` stores, cropped and
     * flipped with the sample's image by nearest neighbour: [B, H, W], and an array's channels. */
    HPCLOAD_MASK,
};

/* A dense array in the caller's memory, in C order. Its first dimension counts the samples. */
struct hpcload_array {
    size_t size;
    /* Borrowed: it must stay valid and unchanged until hpcload_close has returned. Where it is a
     * read-only mapping of a file, the file is read instead. */
    const void *data;
    enum hpcload_dtype dtype;
    int ndim;
    int64_t shape[HPCLOAD_MAX_DIMS];
};

struct ArrowArrayStream; /* of Apache Arrow's C stream interface */

struct hpcload_field_options {
    size_t size;
    const char *name; /* the default is the first suffix, else "image", "tensor", "tokens"... */
    enum hpcload_kind kind;

    /* Which files. With none of these, the field takes the files under `path` that suit its kind
     * (for ROWS and TOKENS, `path` itself). Relative names start at `path`, if that is a folder or
     * an archive. */
    const char *suffix;       /* those under `path` that end so: "jpg;png", "depth.npy" */
    const char *const *files; /* one for each sample, or the parts of ROWS or TOKENS */
    size_t file_count;
    const char *file; /* ROWS or TOKENS: the one file */

    /* The default is the loader's `image`. A MASK takes only the geometry, by default its image's.
     */
    const struct hpcload_image_options *image;

    /* One sample's type and shape. CUSTOM needs them. For TENSOR and ROWS they are checked, and
     * default to the first sample's. For BYTES, shape[0] replaces the longest file's length. For
     * a raw TOKENS file, `dtype` is the stored type, UINT16 by default. For IMAGE it replaces the
     * `dtype` in `image`, and UINT8 turns its normalising off. For MASK it is the type to give
     * stored integers in: any integer type or FLOAT32, by default the first sample's. */
    enum hpcload_dtype dtype;
    int ndim;
    int64_t shape[HPCLOAD_MAX_DIMS];

    uint64_t window; /* tokens in a sample */
    uint64_t stride; /* tokens from one sample's start to the next; the default is `window` */

    hpcload_decode_fn *decode;
    void *context;

    /* Raw TOKENS: the bytes before the first token of each file. By default a known header is
     * passed over, and what looks like another is an error. `has_offset` makes 0 mean none. */
    uint64_t offset;
    bool has_offset;

    /* Fields of one view, numbered from 1, share their random numbers. By default all have the
     * first, but for the same files given again, and images that would not stay aligned are an
     * error. */
    uint64_t view;

    /* Instead of `file`. As with that, the default kind is ROWS, and the rows may be a MASK, or an
     * IMAGE if they are uint8 [H, W], [H, W, C] or [C, H, W]. */
    const struct hpcload_array *array;
    /* Instead of files: one column, not a table. Numbers, or lists of them that are all as long,
     * are like an `array`, and must have no nulls. Binary or string values are like a file for each
     * sample, by default an IMAGE, and a null is a bad sample. hpcload_open reads the stream and
     * leaves its release to the caller. The loader owns the chunks, and releases them as it closes,
     * on any thread. */
    struct ArrowArrayStream *arrow;
    /* The field's files are .npz files, and stand for their array of this name. With no files
     * named, they are `path` itself or the .npz files under it. */
    const char *member;
    /* IMAGE and MASK: a file whose EXIF or XMP says that it is stored turned or mirrored goes to
     * `read_image`, which sets it upright. Without that function it is a bad sample. */
    bool upright;
};

/* How the files under `path` make up samples. AUTO takes GROUPS for several fields, or
 * where most keys have a .cls file; else CLASS_FOLDERS where samples lie in subfolders; else GROUPS
 * where most keys have several files; else FILES. A guess that would leave most samples out is an
 * error. */
enum hpcload_format {
    HPCLOAD_FORMAT_AUTO,
    HPCLOAD_CLASS_FOLDERS, /* torchvision's ImageFolder rules; adds "label": int64 [B] */
    HPCLOAD_GROUPS,        /* WebDataset: KEY.SUFFIX, a sample for each key, a field a suffix */
    HPCLOAD_FILES,         /* a sample for each file, at any depth, without a label */
};

/* Which files of two fields' lists make a sample. A file's name is what tells it from the others in
 * its list, so "images/7.jpg" and "masks/7_seg.png" have the same. AUTO goes by position, but lists
 * whose names say otherwise are an error. */
enum hpcload_pairing {
    HPCLOAD_PAIR_AUTO,
    HPCLOAD_PAIR_BY_NAME, /* in the order of the files under `path`, else of the first list */
    HPCLOAD_PAIR_BY_POSITION,
};

/* Nothing that the options point to is used after hpcload_open returns, but the callbacks' contexts
 * and an array's `data`. */
struct hpcload_options {
    size_t size;

    /* A folder, a pack, a plain tar or a zip, or a folder inside one ("data.tar.zst/train"); a
     * folder of shards or a range of them ("shard-{000..099}.tar"); or one .npy, .npz or token
     * file.
     */
    const char *path;
    const char *const *paths; /* instead of `path`: several, as one data set */
    size_t path_count;
    enum hpcload_format format;

    const struct hpcload_field_options *fields; /* an array; the default is what the data holds */
    size_t field_count;
    const struct hpcload_image_options *image;
    bool return_index; /* adds a last field "index": int64 [B], each sample's number */

    const uint64_t *indices; /* a subset: the numbers of the samples to use, in this order */
    size_t index_count;

    /* Every rank takes the same number of steps. By default the order wraps round until each rank
     * has as many samples, and the last batch may be short, as with PyTorch's DistributedSampler.
     */
    size_t batch_size; /* for each rank; the default is 1 */
    bool shuffle;
    bool drop_last; /* only full batches, and no sample twice */
    /* Each sample exactly once over all ranks, for validation. A rank that has nothing left for the
     * last step ends one step early; that takes a batch size of 1, or fewer samples than ranks. */
    bool exact;
    bool substitute; /* replace a bad sample with another and count it, instead of failing */
    uint64_t seed;   /* the same on every rank */

    /* With a `world_size` of 0 they come from torchrun's RANK and WORLD_SIZE; else from mpirun;
     * else, if `slurm_ranks` is set or MPI_Init has run, from the job step; else there is one
     * process. */
    int rank, world_size;
    bool slurm_ranks;
    int local_ranks; /* how many share this node's CPUs; the default is the launcher's count */

    /* "auto" (the default: a GPU if there is one), "cpu", "cuda" or "cuda:N". Without N it is the
     * device of the thread's current context, else the first. */
    const char *device;
    /* The default is this rank's share of the CPUs, and more join while reads are slow. */
    int threads;
    int prefetch; /* batches to prepare ahead; by default 4 or more, if they fit */
    /* A pack's compressed frames, and archives and arrays on shared storage, are kept in the node's
     * scratch if they exceed this (64 MiB). Else the frames take up to this (1 GiB) of memory. */
    uint64_t cache_bytes;

    /* The names of the class folders, by label. A class may lack a folder or samples; a folder of
     * samples that is not named is an error. The default is the folders that are there, sorted. */
    const char *const *classes;
    size_t class_count;
    enum hpcload_pairing pair_by;

    /* hpcload_next_into waits for `stream` before it returns, so that any stream may read the
     * buffers. Give it a stream of its own, or it waits for your work too. */
    bool wait_for_copy;
    /* The most that the batches prepared ahead may take. Without it and `prefetch`, they are as
     * many as fit in 2 GiB, and at least two. */
    uint64_t prefetch_bytes;

    /* Draws each sample of an epoch at random, with replacement, as often as its weight says. There
     * is one for each sample in use. It implies `shuffle`. */
    const double *weights;
    size_t weight_count;
    /* Each drawn sample comes this often in a row, so on different ranks, and is augmented anew. A
     * shuffled epoch keeps its length, as in DeiT; any other has all samples this often. */
    uint64_t repeats;
    uint64_t epoch_samples; /* in a shuffled epoch, over all ranks; the default is the data's */
    bool balanced; /* instead of `weights`: every class of hpcload_get_labels is as likely */

    bool fed; /* the loader has no order, and gives the batches of hpcload_feed */

    /* For images and masks whose content is in another format. Files that are named as such are
     * refused at open, unless their suffix is among `read_image_suffixes` ("bmp;tif;tiff"). */
    hpcload_read_image_fn *read_image;
    void *read_image_context;
    const char *read_image_suffixes;
};

/* ---- Opening ---- */

struct hpcload;

/* The release, as "MAJOR.MINOR.PATCH". */
const char *hpcload_version(void);

/* Why this thread's last failed call failed: one line, valid until its next failure. */
const char *hpcload_last_error(void);

/* Lists the data, allocates the ring and starts loading epoch 0. On failure *out is NULL.
 * Print the `advice` of hpcload_get_stats right after it: if the data needs scratch and none has
 * room, that says what this will cost and what would help. Otherwise it is empty then. */
int hpcload_open(const struct hpcload_options *options, struct hpcload **out);

/* Moves the ring to another `device`, as in the options, and keeps the position. No batch may be on
 * loan, and no other thread in a call on this loader. If the device is found but its ring cannot be
 * made, the loader gives no batch until a later move succeeds. */
int hpcload_set_device(struct hpcload *loader, const char *device);

/* Stops the workers, waits for the device's work on released batches, and frees everything. If the
 * device takes over 3 s it returns, and a thread frees the rest when that work has ended.
 * Batches that are still lent become invalid. Takes NULL. */
void hpcload_close(struct hpcload *loader);

/* A dense array. The library owns this structure. */
struct hpcload_field {
    const char *name;
    enum hpcload_dtype dtype;
    int ndim;
    int64_t shape[HPCLOAD_MAX_DIMS]; /* shape[0] counts the samples */
    size_t bytes;
    void *data; /* on the loader's device, aligned to 256 bytes */
};

/* What is settled at open, and by hpcload_set_device. The library owns this structure. */
struct hpcload_info {
    uint64_t samples; /* in the data set or the subset, over all ranks */
    uint64_t steps;   /* batches that this rank gets in a whole epoch */
    size_t batch_size;
    const struct hpcload_field *const *fields; /* those of a full batch, with NULL for `data` */
    size_t field_count;
    const char *const *classes; /* of class folders, by label */
    size_t class_count;
    uint64_t ignored_files; /* files under `path` that are part of no sample */
    int rank, world_size;
    int threads, prefetch;   /* at open */
    int device;              /* the CUDA device's number, or -1 for the host */
    const char *device_name; /* "host", or the GPU's model */
    bool device_kernel;      /* whether images are normalised on the GPU */
    const char *device_note; /* why "auto" took the host, or why the kernel is not used; or "" */
    uint64_t rank_samples;   /* that this rank gets in a whole epoch */
    uint64_t data_hash;      /* as in a state: it tells this data and subset from others */
};

/* Valid until close. Any thread may call these two at any time. */
const struct hpcload_info *hpcload_get_info(const struct hpcload *loader);

/* Writes where sample `index` of the whole data set comes from, cut to fit `name_bytes`, and its
 * class (else -1). `name` and `label` may be NULL. */
int hpcload_describe_sample(const struct hpcload *loader, uint64_t index, char *name,
                            size_t name_bytes, int64_t *label);

/* What a field's numbers stand for. */
struct hpcload_field_meaning {
    size_t size;
    enum hpcload_kind kind;     /* INTEGER too for a label, an index or a size */
    enum hpcload_layout layout; /* of an IMAGE */
    int image;                  /* the number of the field that a MASK moves with, or -1 */
    /* For each channel of an IMAGE, number * scale + offset is a level from 0 to 255. */
    double scale[3], offset[3];
};

/* Any thread may call this at any time. */
int hpcload_describe_field(const struct hpcload *loader, size_t index,
                           struct hpcload_field_meaning *meaning);

/* ---- Single samples ---- */

/* These work on the calling thread and in host memory, whatever the device, and leave the position,
 * the batches and the statistics alone. They substitute nothing. There is one of `buffers` for each
 * field, as large as one sample of it; NULL skips its field. An `index` counts the samples in use.
 * The first two may be called by any threads at any time until close, and in a forked child. */

/* Its random numbers follow from `seed` and `index`. */
int hpcload_load_sample(struct hpcload *loader, uint64_t index, uint64_t seed, void *const *buffers,
                        size_t buffer_count);

/* Writes the class of each of the `count` samples in use: its folder's, or else what a field of
 * single whole numbers holds, which is read for it: the only one, or the one called "label". */
int hpcload_get_labels(const struct hpcload *loader, int64_t *labels, size_t count);

/* Loads what this rank's batches will hold `ahead` samples from now, and returns 1; or returns 0 if
 * the epoch ends sooner. After an epoch's last batch it looks into the next epoch. */
int hpcload_peek_sample(struct hpcload *loader, uint64_t ahead, void *const *buffers,
                        size_t buffer_count);

/* ---- Batches ---- */

struct hpcload_batch;

/* Lends the next batch and returns 1, or returns 0 once at the end of each epoch, after which the
 * next epoch follows. Work that is queued on `stream` from now on sees the batch complete; the host
 * does not wait for the copy. At most `prefetch` batches may be on loan at once.
 * A bad sample fails the call that would have delivered its batch, and every later one until the
 * position is moved. A device error is final. */
int hpcload_next(struct hpcload *loader, void *stream, struct hpcload_batch **batch);

/* Gives a batch back. Work that is already queued on `stream` may still read it. Any thread may
 * call this, while another is in hpcload_next too. */
int hpcload_release(struct hpcload_batch *batch, void *stream);

/* Like hpcload_next, but copies the batch into the caller's `buffers`, in order on `stream`, and
 * says how many `samples` it has. There is one buffer for each field, on the loader's device, as
 * large as that field of a full batch. A NULL buffer skips its field. */
int hpcload_next_into(struct hpcload *loader, void *stream, void *const *buffers,
                      size_t buffer_count, size_t *samples);

/* Returns 1 as soon as hpcload_next would not block, or 0 after `timeout_ms` (at once if that is
 * not positive). A caller that must notice signals waits in short turns with this. */
int hpcload_wait(struct hpcload *loader, int timeout_ms);

size_t hpcload_batch_samples(const struct hpcload_batch *batch);
/* Both are valid until the batch is released, and give NULL where there is no such field. */
const struct hpcload_field *hpcload_batch_field(const struct hpcload_batch *batch, size_t index);
const struct hpcload_field *hpcload_batch_find(const struct hpcload_batch *batch, const char *name);

/* Copies a field to host memory from wherever it is, in order on `stream`, and waits for that. */
int hpcload_batch_to_host(const struct hpcload_batch *batch, size_t index, void *stream, void *out);

/* On the host only: releases a batch but keeps its memory, without a copy. The `data` pointers that
 * its fields had stay valid, after close too, until hpcload_memory_free. Any thread may call that,
 * and the loader then uses the memory again. On failure the batch is still lent. */
struct hpcload_memory;
int hpcload_keep(struct hpcload_batch *batch, struct hpcload_memory **out);
void hpcload_memory_free(struct hpcload_memory *memory);

/* ---- Feeding ---- */

/* For a caller with a sampler of its own, and a loader that was opened with `fed`. hpcload_next and
 * its kin give the fed batches in order, and return 0 while there is none. A bad sample fails only
 * the call for its own batch. hpcload_steps_left counts the batches that have yet to be taken; the
 * other calls about the position do not apply, and nor do the ranks. */

/* Queues a batch of 1 to `batch_size` samples, numbered among those in use. It copies `indices`,
 * and never waits. Keep `prefetch` batches queued, so that no worker is idle. The first call starts
 * the workers. A sample's random numbers follow from the seed, its number and how many were fed
 * before it in the pass, so a repeat has new ones. */
int hpcload_feed(struct hpcload *loader, const uint64_t *indices, size_t count);

/* Starts a pass with its own `seed`; the first has that of the options. Batches that were fed and
 * not taken are dropped without waiting, as by hpcload_set_device. Those on loan stay valid. */
int hpcload_begin_pass(struct hpcload *loader, uint64_t seed);

/* ---- Position ---- */

/* The epoch that the next batch belongs to, and how many batches this rank has left in it. */
uint64_t hpcload_epoch(const struct hpcload *loader);
uint64_t hpcload_steps_left(const struct hpcload *loader);

/* Moves to the start of `epoch`. Right after hpcload_set_state, naming the state's own epoch keeps
 * its position, so a training loop may always call this. */
int hpcload_set_epoch(struct hpcload *loader, uint64_t epoch);

/* For the top of a loop that may have been left early: moves to the start of the next epoch if
 * hpcload_next has been used in this one, and otherwise stays. */
int hpcload_begin_epoch(struct hpcload *loader);

/* The seed in use. Changing it keeps the position, so do that between epochs. */
uint64_t hpcload_seed(const struct hpcload *loader);
int hpcload_set_seed(struct hpcload *loader, uint64_t seed);

/* Writes the position after the batches that were delivered, and returns its length in bytes.
 * Ranks that have taken the same number of steps have the same state. */
int hpcload_get_state(const struct hpcload *loader, uint8_t state[HPCLOAD_STATE_MAX_BYTES]);

/* Resumes from a state, with its seed, on any number of ranks and with any batch size. A state from
 * other data, another subset, or another `shuffle`, `weights` or `repeats` is refused. */
int hpcload_set_state(struct hpcload *loader, const void *state, size_t state_bytes);

/* ---- Statistics ---- */

enum hpcload_stage {
    HPCLOAD_STAGE_NONE, /* the caller hardly waited */
    HPCLOAD_STAGE_READ,
    HPCLOAD_STAGE_DECODE,
    HPCLOAD_STAGE_COPY,
};

/* Totals since open. */
struct hpcload_stats {
    size_t size;
    uint64_t batches, samples; /* delivered */
    uint64_t substituted;      /* bad samples that were replaced in those */
    uint64_t bytes_read;
    uint64_t cache_hits, cache_misses; /* of frames and blocks, in scratch or in memory */
    double elapsed_seconds;
    double wait_seconds;                 /* the caller's, for batches */
    double read_seconds, decode_seconds; /* summed over the workers */
    double copy_seconds;                 /* to the device, or into the caller's host buffers */
    enum hpcload_stage bottleneck;       /* what the caller mostly waited for */
    char advice[512];                    /* what would help, or "" */
    char last_substituted[1024];         /* what was wrong with the last bad sample, or "" */
    const char *huffman_loop;            /* for baseline JPEG: "hpcload", or the slower "libjpeg" */
};

/* Any thread may call this at any time. */
int hpcload_get_stats(const struct hpcload *loader, struct hpcload_stats *stats);

#ifdef __cplusplus
}
#endif

#endif
