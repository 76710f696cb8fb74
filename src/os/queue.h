/* A bounded first-in, first-out queue that hands pointers from thread to thread. */
#pragma once

#include <stddef.h>

struct queue;

struct queue *queue_new(size_t capacity); /* NULL when memory runs out */
/* These wait for room, and for an item. */
void queue_push(struct queue *queue, void *item);
void *queue_pop(struct queue *queue);
/* Passes each item that is left to `free_item`, unless that is NULL. */
void queue_free(struct queue *queue, void (*free_item)(void *));
