/* Names only suggest. Each counter in a name is wound back to a first file, and the series is one
 * archive if the content of its second file goes on from that of the first. */
#include "source/kinds/split_parts.h"

#include "base/text.h"
#include "source/indexed/file_version.h"
#include "source/kinds/part_file.h"
#include "source/kinds/part_name.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* How far past the last part we look for more. A wider gap shows as an archive cut short. */
enum {
    GAP_LIMIT = 26
};

struct part_search {
    struct part_file given;
    const struct source_options *options;
    struct split_parts *out;
    bool met;                                            /* the given file is among the parts */
    char lost[PART_PATH_BYTES + 2 * PART_COUNTER_LIMIT]; /* a first part that seems to be missing */
};

static int keep(struct part_search *search, const char *text, const char **out, struct error *err)
{
    *out = arena_strdup(&search->out->strings, text);
    return *out ? 0 : error_set(err, ERR_NOMEM, "opening %s", search->given.path);
}

static int add(struct part_search *search, const char *path, uint64_t lead_bytes, struct error *err)
{
    struct split_parts *parts = search->out;
    struct stat st;
    if (stat(path, &st))
        return error_sys(err, errno, "cannot read %s", path);
    struct input_part *grown =
        array_grow(parts->parts, &parts->cap, parts->count + 1, sizeof *grown);
    if (!grown)
        return error_set(err, ERR_NOMEM, "opening %s", path);
    parts->parts = grown;
    uint64_t bytes = (uint64_t)st.st_size - MIN_OF(lead_bytes, (uint64_t)st.st_size);
    grown[parts->count] = (struct input_part){NULL, parts->bytes, bytes, lead_bytes};
    parts->bytes += bytes;
    parts->versions += file_version_of_stat(&st);
    search->met |= !strcmp(path, search->given.path);
    return keep(search, path, &grown[parts->count++].path, err);
}

static int missing(const struct part_search *search, const char *part, struct error *err)
{
    error_record(err, ERR_DAMAGED, 0, "%s belongs to a split archive whose %s %s is missing",
                 search->given.path, search->given.is_later_volume ? "volume" : "part", part);
    return error_hint(err, "put it beside the others");
}

/* The given path with `letter` and two more characters as its suffix, in the case that it has. */
static const char *with_suffix(const struct part_search *search, char letter, const char *rest,
                               char out[PART_PATH_BYTES])
{
    const char *path = search->given.path, *dot = strrchr(path, '.');
    size_t len = (size_t)(dot + 1 - path);
    snprintf(out, PART_PATH_BYTES, "%.*s%c%s", (int)len, path, letter, rest);
    for (char *at = out + len; isupper((unsigned char)dot[1]) && *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return out;
}

/* Whether the given suffix is `own`, or one of `letters` and a number. */
static bool has_volume_suffix(const struct part_search *search, const char *own,
                              const char *letters)
{
    const char *path = search->given.path, *dot = strrchr(path, '.');
    return dot && dot[1] && strlen(path) + PART_COUNTER_LIMIT < PART_PATH_BYTES &&
           (!strcasecmp(dot + 1, own) ||
            (strchr(letters, tolower((unsigned char)dot[1])) && strlen(dot + 2) >= 2 &&
             text_parse_number(dot + 2, &(uint64_t){0})));
}

/* NAME.z01, NAME.z02 and so on, and last NAME.zip, which tells how many there are. */
static int try_spanned_zip(struct part_search *search, struct error *err)
{
    char last[PART_PATH_BYTES], path[PART_PATH_BYTES], number[24];
    if (!has_volume_suffix(search, "zip", "z"))
        return 0;
    struct part_file end = part_file_at(with_suffix(search, 'z', "ip", last));
    uint64_t count = part_file_zip_volumes(&end);
    if (!count && strcmp(last, search->given.path) && !end.format &&
        part_file_at(with_suffix(search, 'z', "01", path)).format == &format_zip)
        return end.bytes ? archive_damaged(err, last, "it is cut short, or is not the last volume")
                         : missing(search, last, err);
    int rc = 0;
    for (uint64_t i = 1; !rc && i <= count; i++) {
        snprintf(number, sizeof number, "%02llu", (unsigned long long)i);
        rc = part_exists(with_suffix(search, 'z', number, path)) ? add(search, path, 0, err)
                                                                 : missing(search, path, err);
    }
    return rc || !count || (rc = add(search, last, 0, err))
               ? rc
               : keep(search, last, &search->out->whole, err);
}

/* NAME.rar, then NAME.r00 to NAME.r99, NAME.s00 and so on. */
static int try_old_rar(struct part_search *search, struct error *err)
{
    char first[PART_PATH_BYTES], path[PART_PATH_BYTES];
    if (search->given.format != &format_rar || !has_volume_suffix(search, "rar", "rstuvwxyz") ||
        !part_file_at(with_suffix(search, 'r', "00", path)).is_later_volume)
        return 0;
    int rc = part_exists(with_suffix(search, 'r', "ar", first)) ? add(search, first, 0, err)
                                                                : missing(search, first, err);
    for (int i = 1; !rc && part_exists(path) && i < 900; i++) {
        rc = add(search, path, 0, err);
        with_suffix(search, (char)('r' + i / 100),
                    (char[]){(char)('0' + i / 10 % 10), (char)('0' + i % 10), '\0'}, path);
    }
    return rc || (rc = keep(search, path, &search->out->next, err))
               ? rc
               : keep(search, first, &search->out->whole, err);
}

/* A counter that ends the name can run into a suffix: data.tar.gy, data.tar.gz. */
static bool is_there(const struct part_name *name)
{
    return part_exists(name->text) && (name->path[name->end] || !source_format_suffix(name->text));
}

/* Adds the series that starts at `name`. */
static int collect(struct part_search *search, struct part_name *name, struct part_file first,
                   bool by_name, struct error *err)
{
    for (uint64_t last_bytes = first.bytes; is_there(name); part_name_increment(name)) {
        struct part_file file = part_file_at(name->text);
        /* After a short part, one that starts afresh is another archive. */
        if (!by_name && last_bytes < first.bytes && file.format == first.format &&
            !file.is_later_volume)
            return 0;
        last_bytes = file.bytes;
        int rc = add(search, name->text, first.format == &format_tar ? file.lead_bytes : 0, err);
        if (rc)
            return rc;
    }
    if (keep(search, name->text, &search->out->next, err))
        return err->code;

    /* Far from any part, letters are more likely a suffix: data.aa and data.py. */
    bool has_gap = !search->met && name->low == '0';
    for (int i = 0; i < GAP_LIMIT && !has_gap; i++) {
        part_name_increment(name);
        has_gap = is_there(name);
    }
    return has_gap ? missing(search, search->out->next, err) : 0;
}

/* Where no first part starts an archive: the given file may still show that there should be one. */
static void note_lost(struct part_search *search, struct part_name *name, bool has_first)
{
    const struct part_file *given = &search->given;
    if (*search->lost || (given->format && !given->is_later_volume) ||
        (!given->format && !source_format_suffix(given->path)))
        return;
    struct part_name other = *name;
    for (int i = 0; i < GAP_LIMIT && !*search->lost; i++, part_name_increment(&other)) {
        struct part_file file = part_file_at(other.text);
        if (file.bytes < SOURCE_FORMAT_HEAD_BYTES || file.format != given->format ||
            (!given->format && !strcmp(other.text, given->path)))
            continue;
        char *last = name->text + name->start + strlen(name->counter) - 1;
        if (has_first && *last != '1')
            return;
        *last = has_first ? '0' : *last;
        memcpy(search->lost, name->text, sizeof search->lost);
    }
}

static int try_counter(struct part_search *search, struct part_name *name, struct error *err)
{
    const struct part_file *given = &search->given;
    size_t width = strlen(name->counter);
    bool by_name = name->is_marked && !given->path[name->end] && (name->low == '0' || width > 1);
    /* Letters this early in the alphabet are a counter, unlike those of data.tar.sig. */
    bool is_counter = name->low == '0' ||
                      strspn(name->counter, ((char[]){name->low, '\0'})) >= MAX_OF(width - 1, 1);
    /* This spares whole archives, of which there may be thousands, a look-up for each word. */
    if (given->format && !given->is_later_volume && !by_name && !is_counter &&
        (width > 1 || !name->is_marked))
        return 0;
    char whole[PART_PATH_BYTES];
    part_name_whole(name, whole);
    bool claims_archive = by_name && is_counter && source_format_suffix(whole);

    bool has_first = part_name_rewind(name);
    struct part_file first = {name->text};
    if (has_first)
        first = strcmp(name->text, given->path) ? part_file_at(name->text) : *given;
    if (!first.format || first.is_later_volume) {
        if (!claims_archive || (!has_first && given->format)) {
            if (name->low == '0' || (is_counter && name->is_marked))
                note_lost(search, name, has_first);
            return 0;
        }
        char *last = name->text + strlen(name->text) - 1;
        if (!has_first || *last == '1') {
            *last = has_first ? '0' : *last;
            return missing(search, name->text, err);
        }
    }

    struct part_name next = *name;
    part_name_increment(&next);
    struct part_file second = part_file_at(next.text);
    if (second.bytes ? first.format && !part_file_goes_on(&first, &second, by_name, search->options)
                     : !by_name && given->format && !given->is_later_volume) {
        bool looks_first = !second.bytes && name->is_marked && is_counter && !search->out->next &&
                           !strcmp(name->text, given->path);
        return looks_first ? keep(search, next.text, &search->out->next, err) : 0;
    }
    if (!second.bytes && !by_name && !given->is_later_volume &&
        !part_file_goes_on(&first, given, false, search->options))
        return 0;
    int rc = collect(search, name, first, by_name, err);
    /* Alone, a compressed shard-00000 or log.1 is a file like any other. */
    if (search->out->count == 1 && !claims_archive && first.format && !first.format->open_catalog &&
        first.format->decode)
        search->met = false;
    return rc ? rc : keep(search, whole, &search->out->whole, err);
}

/* Drops a series that the given file turned out not to be in. */
static bool is_found(struct part_search *search)
{
    if (!search->met && search->out->count)
        *search->out = (struct split_parts){search->out->parts, 0, search->out->cap,
                                            .strings = search->out->strings};
    return search->met;
}

int split_parts_find(const char *path, const struct source_options *options,
                     struct split_parts *out, struct error *err)
{
    if (source_format_is_data(path))
        return 0;
    struct part_search search = {part_file_at(path), options, out};
    if (search.given.is_torch && source_format_suffix(path))
        return 0;
    int rc = try_spanned_zip(&search, err);
    if (!rc && !is_found(&search))
        rc = try_old_rar(&search, err);

    struct part_name name;
    size_t len = strlen(path) - source_format_suffix(path), turn = 0;
    while (!rc && !is_found(&search) && part_name_read(path, len, &turn, &name))
        rc = try_counter(&search, &name, err);
    if (rc || search.met)
        return rc;
    if (*search.lost)
        return missing(&search, search.lost, err);
    if (!search.given.is_later_volume)
        return 0;
    error_record(err, ERR_DAMAGED, 0, "%s is a later volume of a %s whose earlier ones are missing",
                 path, search.given.format == &format_tar ? "multi-volume tar" : "RAR");
    return error_hint(err, "put all the volumes in one folder, named alike but for a number");
}

int split_parts_check_unchanged(const struct split_parts *parts, const char *name,
                                struct error *err)
{
    uint64_t versions = 0;
    for (size_t i = 0; i < parts->count; i++) {
        struct stat st;
        if (stat(parts->parts[i].path, &st))
            return error_sys(err, errno, "cannot read %s", parts->parts[i].path);
        versions += file_version_of_stat(&st);
    }
    return versions == parts->versions ? 0 : file_version_conflict(NULL, name, err);
}

void split_parts_free(struct split_parts *parts)
{
    free(parts->parts);
    arena_free(&parts->strings);
}
