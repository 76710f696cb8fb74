#include "sync/project/wildcards.h"

#include "base/path.h"
#include "sync/plan/name_folding.h"
#include "tree/ignore/glob.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool wildcards_in(const char *word)
{
    return strpbrk(word, "*?[");
}

/* The length of the next folder of `path` after its first `len` bytes, or of all of it; else 0. */
static size_t next_part(const char *path, size_t len)
{
    return path[len] ? len + 1 + strcspn(path + len + 1, "/") : 0;
}

static bool spells_out_dot(const char *pattern, const char *name, size_t len)
{
    for (size_t start = 0, end = 0; (end = next_part(pattern, end)); start = end + 1) {
        char part[PATH_MAX_BYTES];
        snprintf(part, sizeof part, "%.*s", (int)(end - start), pattern + start);
        if (*part == '.' && glob_match(part, GLOB_GIT, name, len, false))
            return true;
    }
    return false;
}

bool wildcards_match(const char *pattern, const char *path)
{
    if (!glob_match(pattern, GLOB_GIT, path, strlen(path), false))
        return false;
    for (size_t start = 0, end = 0; (end = next_part(path, end)); start = end + 1)
        if (path[start] == '.' && !spells_out_dot(pattern, path + start, end - start))
            return false;
    return true;
}

/* How much of the pattern exists as it is written. */
static int find_literal(struct endpoint_opener opener, const char *pattern, size_t *len,
                        struct error *err)
{
    struct endpoint *end;
    struct batch looks = {0};
    for (size_t at = 0; looks.count < BATCH_MAX_OPS && (at = next_part(pattern, at));) {
        const char *path = arena_strndup(&looks.memory, pattern, at);
        looks.failed |= !path;
        batch_add(&looks, OP_STAT, path, at);
    }
    int rc = looks.failed ? error_set(err, ERR_NOMEM, "cannot expand %s", pattern)
                          : opener.open(opener.context, &pattern, 1, &end, err);
    if (!rc)
        rc = end->methods->execute(end, &looks, err);
    *len = 0;
    for (size_t i = 0; !rc && i < looks.count && !looks.ops[i].error && looks.ops[i].seen.type; i++)
        *len = looks.ops[i].tag;
    batch_free(&looks);
    return rc;
}

struct expansion {
    struct endpoint_opener opener;
    const char *pattern; /* what follows the folder that exists */
    size_t skip_len;     /* of that folder, with its slash */
    const char **followed;
    size_t followed_count, followed_cap;
    struct arena memory;
};

static int follow(struct expansion *self, const char *path, size_t len, struct error *err)
{
    const char **followed =
        array_grow(self->followed, &self->followed_cap, self->followed_count + 1, sizeof *followed);
    if (followed)
        self->followed = followed;
    if (!followed || !(followed[self->followed_count] = arena_strndup(&self->memory, path, len)))
        return error_set(err, ERR_NOMEM, "cannot expand %s", self->pattern);
    self->followed_count++;
    return 0;
}

static bool is_followed(const struct expansion *self, const char *path)
{
    for (size_t i = 0; i < self->followed_count; i++)
        if (!strcmp(self->followed[i], path))
            return true;
    return false;
}

/* Leaves out all but what matches the pattern or a start of it, so that nothing else is entered. */
static int select_matches(const struct expansion *self, const char *whole,
                          struct selection *selection, struct error *err)
{
    struct buf rule = {0};
    int rc = selection_exclude(selection, "*", err);
    buf_puts(&rule, "!/");
    for (size_t i = 0; !rc && whole[i]; i++) {
        if (i < self->skip_len ? whole[i] != '/' && !(whole[i] & 0x80) : whole[i] == ' ')
            buf_puts(&rule, "\\");
        buf_put_u8(&rule, (uint8_t)whole[i]);
        if (!whole[i + 1] || whole[i + 1] == '/')
            rc = buf_text(&rule) ? selection_exclude(selection, (char *)rule.data, err)
                                 : error_set(err, ERR_NOMEM, "cannot expand %s", whole);
    }
    for (size_t i = 0; !rc && i < self->followed_count; i++)
        rc = selection_follow(selection, self->followed[i], err);
    buf_free(&rule);
    return rc;
}

static int list_matches(const struct expansion *self, const char *whole, struct listing *out,
                        struct error *err)
{
    struct selection *selection = NULL;
    struct endpoint *end;
    int rc = selection_new(NULL, SELECTION_NO_FILES, NULL, &selection, err);
    if (!rc)
        rc = select_matches(self, whole, selection, err);
    if (!rc)
        rc = self->opener.open(self->opener.context, self->followed, self->followed_count, &end,
                               err);
    if (!rc)
        rc = end->methods->scan(end, selection, NULL, out, err);
    selection_free(selection);
    return rc;
}

/* Whether a folder at `path` could hold a match. As in a shell, ** goes through no link. */
static bool leads_on(const char *pattern, const char *path)
{
    for (size_t len = 0; (len = next_part(pattern, len)) && pattern[len];) {
        char start[PATH_MAX_BYTES];
        snprintf(start, sizeof start, "%.*s", (int)len, pattern);
        if (!strstr(start, "**") && wildcards_match(start, path))
            return true;
    }
    return false;
}

/* To name .git or .hpcsync lets a pull write them, which no wildcard may do for the user. */
static bool is_reserved(const char *pattern, const char *path)
{
    bool guarded = true, meant = false;
    return !strcmp(path_base(path), SELECTION_TRASH_NAME) ||
           !name_folding_is_guarded(path, &guarded) ||
           (guarded && !(name_folding_is_guarded(pattern, &meant) && meant));
}

static int take_listing(struct expansion *self, const struct listing *found, struct strmap *matches,
                        struct error *err)
{
    for (size_t i = 0; i < found->note_count; i++)
        if (found->notes[i].kind == NOTE_FAULT)
            return error_set(err, ERR_IO, "%s", found->notes[i].message);
    for (size_t i = 0; i < found->count; i++) {
        const char *path = found->entries[i].path;
        size_t len = strlen(path);
        if (len <= self->skip_len)
            continue;
        const char *rest = path + self->skip_len;
        if (wildcards_match(self->pattern, rest) && !is_reserved(self->pattern, rest) &&
            !strmap_add(matches, path, len))
            return error_set(err, ERR_NOMEM, "cannot expand %s", self->pattern);
        if (found->entries[i].state.type == ENTRY_SYMLINK && leads_on(self->pattern, rest) &&
            !is_followed(self, path) && follow(self, path, len, err))
            return err->code;
    }
    return 0;
}

int wildcards_expand(struct endpoint_opener opener, const char *pattern, struct strmap *matches,
                     struct error *err)
{
    size_t literal_len;
    if (find_literal(opener, pattern, &literal_len, err))
        return err->code;
    if (!pattern[literal_len])
        return strmap_add(matches, pattern, literal_len)
                   ? 0
                   : error_set(err, ERR_NOMEM, "cannot expand %s", pattern);

    size_t skip_len = literal_len ? literal_len + 1 : 0;
    struct expansion self = {opener, pattern + skip_len, skip_len};
    int rc = 0;
    for (size_t len = 0; !rc && len < literal_len;)
        rc = follow(&self, pattern, len = next_part(pattern, len), err);
    /* Each listing may show more links to go through. */
    for (size_t known = SIZE_MAX; !rc && known != self.followed_count;) {
        struct listing found = {0};
        known = self.followed_count;
        rc = list_matches(&self, pattern, &found, err);
        if (!rc)
            rc = take_listing(&self, &found, matches, err);
        listing_free(&found);
    }
    free(self.followed);
    arena_free(&self.memory);
    return rc;
}
