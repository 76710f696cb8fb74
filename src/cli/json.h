/* The JSON that --json prints. Each call adds one value: `key` is its name within an object, and
 * NULL elsewhere. A failure to allocate shows when the document is printed. */
#pragma once

#include "cli/report.h"

enum json_container {
    JSON_OBJECT,
    JSON_ARRAY,
    JSON_LINES, /* an array with a line for each value */
};

/* Set `spaced`, and zero the rest. */
struct json {
    bool spaced; /* with a space after each ':' and ',' */
    struct buf text;
    enum json_container open[8];
    size_t depth;
    bool after_value;
};

void json_open(struct json *json, const char *key, enum json_container container);
void json_close(struct json *json);

/* NULL becomes null. An invalid byte NN becomes \udcNN, as Python's os.fsdecode has. */
void json_text(struct json *json, const char *key, const char *text);
void json_number(struct json *json, const char *key, uint64_t number);
void json_signed(struct json *json, const char *key, int64_t number);
void json_bool(struct json *json, const char *key, bool truth);
/* An array of the values that were added to `values`, outside any container. */
void json_array_of(struct json *json, const char *key, const struct json *values);

/* Prints what a long document has so far, once that is worth a write. */
void json_print_part(struct json *json, struct report *report);
/* Closes what is open, prints the document as a line of stdout, and frees it. */
void json_print(struct json *json, struct report *report);
