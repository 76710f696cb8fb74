/* What is done to one image, once everything random has been drawn.
 *
 * A list starts with a window, which says what to decode. Crops, a resize, flips and constant
 * padding that follow a window are merged into it, so that they take one pass together and give
 * the pixels that they would give one by one. */
#pragma once

#include "base/buf.h"
#include "load/image/pixels/crop.h"
#include "load/image/pixels/erasures.h"

struct canvas;

/* Colour is passed over for all but an image. */
enum edit_subject {
    EDIT_IMAGE,
    EDIT_MASK,  /* of any type; its values are picked, and never blended */
    EDIT_ARRAY, /* the same, but resizing may blend it if it is planes of float32 */
};

/* What new pixels are made of. A mask or an array has its one number first. */
struct edit_fill {
    double values[3];
};

struct warp {
    double matrix[6]; /* from a point of the result to one of the image, as in Image.transform */
    enum hpcload_interpolation interpolation;
    struct edit_fill fill;
    /* As torch's grid_sample, under which the image's edge fades to black. */
    bool as_tensor;
    bool fades_to_fill; /* and then once more, to `fill` */
};

struct edit {
    int (*apply)(struct canvas *canvas, const struct edit *edit, struct error *err);
    struct image_shape result;
    union {
        struct crop window;
        struct warp warp;
        struct {
            uint32_t left, top;
            enum hpcload_padding_mode mode;
        } border;
        struct {
            double amount;
            uint32_t kernel_width, kernel_height;
            bool as_tensor;
        } colour;
    };
};

/* Zero-initialise it. It keeps its memory from one image to the next. */
struct edit_list {
    struct buf memory;
    size_t count;
    struct image_shape shape; /* after the last edit */
    enum edit_subject subject;
    struct erasures erasures; /* of the result, after normalising */
    struct edit spare;        /* takes what is added once memory has run out */
};

static inline struct edit *edit_at(const struct edit_list *list, size_t i)
{
    return (struct edit *)(void *)list->memory.data + i;
}

/* Starts with a window on the whole of an image. */
void edit_list_start(struct edit_list *list, struct image_shape image, enum edit_subject subject);
/* Right after that: takes `window` instead, with a result of `width` by `height`. */
void edit_list_set_window(struct edit_list *list, const struct crop *window, uint32_t width,
                          uint32_t height);
/* Whether all that was added could be kept, and can be carried out. */
int edit_list_check(const struct edit_list *list, struct error *err);

/* For the files of this folder. The new edit leaves the list's present shape. */
struct edit *edit_add(struct edit_list *list,
                      int (*apply)(struct canvas *, const struct edit *, struct error *));
/* The same for colour. Returns the spare edit if that is passed over. */
struct edit *edit_add_colour(struct edit_list *list,
                             int (*apply)(struct canvas *, const struct edit *, struct error *),
                             double amount, bool as_tensor);

/* Whether a window resizes by mixing values. */
bool edit_blends(const struct edit *window);

/* ---- Geometry ---- */

/* Keeps a box, which must overlap the image. What lies outside that is `fill`. */
void edit_crop(struct edit_list *list, int64_t left, int64_t top, uint32_t width, uint32_t height,
               struct edit_fill fill);
void edit_resize(struct edit_list *list, uint32_t width, uint32_t height,
                 enum hpcload_interpolation interpolation);
void edit_flip(struct edit_list *list, bool vertical);
/* Adds `sides` (left, top, right, bottom) that repeat the image. */
void edit_border(struct edit_list *list, const uint32_t sides[4], enum hpcload_padding_mode mode);
void edit_warp(struct edit_list *list, const struct warp *warp, uint32_t width, uint32_t height);

/* ---- Colour. `as_tensor` asks for torchvision's arithmetic in the place of Pillow's. ---- */

/* Curves, of which a run is merged into one. */
void edit_brightness(struct edit_list *list, double factor);
void edit_contrast(struct edit_list *list, double factor, bool as_tensor);
void edit_solarize(struct edit_list *list, double threshold);
void edit_lift_shadows(struct edit_list *list, int levels); /* timm's SolarizeAdd */
void edit_posterize(struct edit_list *list, int bits);
void edit_equalize(struct edit_list *list);
void edit_autocontrast(struct edit_list *list);

void edit_saturation(struct edit_list *list, double factor, bool as_tensor);
void edit_grey(struct edit_list *list, uint32_t channels, bool as_tensor);
void edit_hue(struct edit_list *list, double turns, bool as_tensor);

void edit_sharpness(struct edit_list *list, double factor);
/* Half of the kernel must be less than the image. */
void edit_gaussian_blur(struct edit_list *list, double sigma, uint32_t kernel_width,
                        uint32_t kernel_height);
void edit_box_blur(struct edit_list *list, double radius); /* Pillow's GaussianBlur */
