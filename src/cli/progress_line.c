/* The wording of a progress line, at any width. */
#include "cli/private.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

#define LEAST_BAR 8
#define MOST_BAR 30

/* In the order shown. On a narrow terminal the last to be listed in `by_worth` go first. */
enum {
    PERCENT,
    FILES,
    BYTES,
    RATE,
    LEFT,
    PARTS
};
static const int by_worth[PARTS] = {PERCENT, LEFT, BYTES, RATE, FILES};

struct parts {
    char text[PARTS][80];
    double done; /* 0 to 1, or negative if unknown */
};

static void word_parts(struct parts *parts, const struct progress *progress, uint64_t elapsed_ms)
{
    uint64_t files = progress->files_done, all_files = progress->files_total;
    uint64_t bytes = progress->bytes_done, all_bytes = progress->bytes_total;
    size_t space = sizeof parts->text[0];
    parts->done = all_bytes   ? (double)bytes / (double)all_bytes
                  : all_files ? (double)files / (double)all_files
                              : -1;
    parts->done = MIN_OF(parts->done, 1);
    if (parts->done >= 0)
        snprintf(parts->text[PERCENT], space, "%d%%", (int)(100 * parts->done));
    if (files || all_files)
        snprintf(parts->text[FILES], space, "%s%s%s files", text_count(files).text,
                 all_files ? "/" : "", all_files ? text_count(all_files).text : "");
    if (bytes || all_bytes)
        snprintf(parts->text[BYTES], space, "%s%s%s", text_size(bytes).text, all_bytes ? "/" : "",
                 all_bytes ? text_size(all_bytes).text : "");
    if (bytes && elapsed_ms)
        snprintf(parts->text[RATE], space, "%s/s",
                 text_size((uint64_t)((double)bytes * 1000 / (double)elapsed_ms)).text);
    if (parts->done > 0.001 && parts->done < 1) {
        uint64_t left_s = (uint64_t)((double)elapsed_ms * (1 / parts->done - 1) / 1000) + 1;
        if (left_s < 10)
            snprintf(parts->text[LEFT], space, "%d s left", (int)left_s);
        else
            snprintf(parts->text[LEFT], space, "%s left", text_duration(left_s * 1000).text);
    }
}

/* Drops the parts that do not fit, and returns the columns to spare. */
static size_t fit(struct parts *parts, size_t space)
{
    for (int i = 0; i < PARTS; i++) {
        char *text = parts->text[by_worth[i]];
        size_t need = *text ? strlen(text) + 2 : 0;
        if (need > space)
            *text = '\0';
        else
            space -= need;
    }
    return space;
}

void progress_line(char *out, size_t out_bytes, const char *label, const struct progress *progress,
                   uint64_t elapsed_ms, unsigned columns)
{
    struct parts parts = {0};
    word_parts(&parts, progress, elapsed_ms);
    size_t width = MIN_OF(columns ? columns : out_bytes, out_bytes - 1);
    size_t len = MIN_OF(strlen(label), width / 2);
    while (len && (label[len] & 0xc0) == 0x80) /* not within a character */
        len--;
    memcpy(out, label, len);

    size_t spare = fit(&parts, width - len);
    if (columns && parts.done >= 0 && spare >= LEAST_BAR + 3) {
        size_t bar = MIN_OF(spare - 3, MOST_BAR), filled = (size_t)(parts.done * (double)bar);
        len += (size_t)snprintf(out + len, out_bytes - len, " [%*s]", (int)bar, "");
        memset(out + len - 1 - bar, '#', filled);
    }
    out[len] = '\0';
    for (int i = 0; i < PARTS; i++) {
        if (*parts.text[i])
            len += (size_t)snprintf(out + len, out_bytes - len, "  %s", parts.text[i]);
    }
}
