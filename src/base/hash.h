/* XXH3 content hashes. They detect accidents, not forgery. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hash128 {
    uint64_t low, high;
};

uint64_t hash64(const void *data, size_t bytes);
struct hash128 hash128(const void *data, size_t bytes);
bool hash128_equal(struct hash128 a, struct hash128 b);

/* The same hashes over data that comes in pieces. One hasher gives both widths. */
struct hasher;

struct hasher *hasher_new(void); /* NULL when memory runs out */
void hasher_reset(struct hasher *hasher);
void hasher_add(struct hasher *hasher, const void *data, size_t bytes);
uint64_t hasher_64(const struct hasher *hasher);
struct hash128 hasher_128(const struct hasher *hasher);
void hasher_free(struct hasher *hasher);
