#include "load/image/pixels/image_spec.h"

#include "base/buf.h"

#include <inttypes.h>
#include <math.h>

void image_spec_fill_defaults(struct image_spec *spec)
{
    if (spec->scale_min == 0 && spec->scale_max == 0) {
        spec->scale_min = 0.08;
        spec->scale_max = 1;
    }
    if (spec->ratio_min == 0 && spec->ratio_max == 0) {
        spec->ratio_min = 3.0 / 4;
        spec->ratio_max = 4.0 / 3;
    }
}

static int check_range(const char *name, double low, double high, struct error *err)
{
    if (low >= 0 && low <= high && isfinite(high))
        return 0;
    return error_set(err, ERR_USAGE, "the crop's %s cannot range from %g to %g", name, low, high);
}

int image_spec_settle(struct image_spec *spec, struct error *err)
{
    if ((unsigned)spec->transform > HPCLOAD_RESIZE || (unsigned)spec->layout > HPCLOAD_NHWC)
        return error_set(err, ERR_TOO_NEW, "the transform or layout is unknown to this release");
    if (spec->channels != 1 && spec->channels != 3)
        return error_set(err, ERR_USAGE, "images have 1 or 3 channels, not %" PRIu32,
                         spec->channels);
    bool takes_any = spec->recipe && !spec->transform && !spec->width && !spec->height;
    if ((!takes_any && (!spec->width || !spec->height)) ||
        MAX_OF(spec->width, spec->height) > IMAGE_MAX_SIDE || spec->resize > IMAGE_MAX_SIDE)
        return error_set(err, ERR_USAGE, "each side of an image must be from 1 to %d pixels",
                         IMAGE_MAX_SIDE);

    if (!(spec->flip_chance >= 0 && spec->flip_chance <= 1))
        return error_set(err, ERR_USAGE, "the chance of a flip is from 0 to 1, not %g",
                         spec->flip_chance);

    if (!spec->recipe)
        spec->result = (struct image_shape){spec->width, spec->height, spec->channels};
    image_spec_fill_defaults(spec);
    int rc = check_range("scale", spec->scale_min, spec->scale_max, err);
    if (!rc)
        rc = check_range("ratio", spec->ratio_min, spec->ratio_max, err);
    if (!rc && spec->ratio_min == 0)
        return error_set(err, ERR_USAGE, "the crop's ratio must be above 0");
    return rc;
}

int image_check_size(const struct image_spec *spec, uint32_t width, uint32_t height,
                     struct error *err)
{
    if (spec->transform != HPCLOAD_TRANSFORM_NONE || !spec->width ||
        (width == spec->width && height == spec->height))
        return 0;
    error_record(err, ERR_REFUSED, 0,
                 "the image is %" PRIu32 " x %" PRIu32 " pixels, but those of a batch must all be "
                 "%" PRIu32 " x %" PRIu32,
                 width, height, spec->width, spec->height);
    return error_hint(err, "choose a transform that crops or resizes");
}
