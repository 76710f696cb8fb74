#include "load/image/edit/edit.h"

#include <inttypes.h>

/* Offsets into a plane fit in 31 bits, even with a border round a sliver. */
#define MAX_PIXELS (UINT64_C(1) << 30)

struct edit *edit_add(struct edit_list *list,
                      int (*apply)(struct canvas *, const struct edit *, struct error *))
{
    struct edit *edit = (void *)buf_reserve(&list->memory, sizeof *edit);
    if (!edit)
        return &list->spare;
    list->memory.len += sizeof *edit;
    list->count++;
    *edit = (struct edit){.apply = apply, .result = list->shape};
    return edit;
}

struct edit *edit_add_colour(struct edit_list *list,
                             int (*apply)(struct canvas *, const struct edit *, struct error *),
                             double amount, bool as_tensor)
{
    struct edit *edit = list->subject == EDIT_IMAGE ? edit_add(list, apply) : &list->spare;
    edit->colour.amount = amount;
    edit->colour.as_tensor = as_tensor;
    return edit;
}

int edit_list_check(const struct edit_list *list, struct error *err)
{
    if (list->memory.failed)
        return error_set(err, ERR_NOMEM, "transforming an image");
    for (size_t i = 0; i < list->count; i++) {
        struct image_shape shape = edit_at(list, i)->result;
        if (MAX_OF(shape.width, shape.height) > IMAGE_MAX_SIDE ||
            (uint64_t)shape.width * shape.height > MAX_PIXELS)
            return error_set(err, ERR_REFUSED,
                             "the transform would make an image of %" PRIu32 " x %" PRIu32
                             " pixels, which is too large",
                             shape.width, shape.height);
    }
    return 0;
}
