/* A bounded first-in, first-out queue that hands pointers from thread to thread. */
#ifndef BASE_QUEUE_H
#define BASE_QUEUE_H

#include <stdbool.h>
#include <stddef.h>

struct queue;

struct queue *queue_new(size_t capacity); /* NULL when memory runs out */
/* Waits for room. Once the queue is closed it returns false, and the caller keeps the item. */
bool queue_push(struct queue *queue, void *item);
/* Waits for an item. Returns NULL once the queue is closed and empty. */
void *queue_pop(struct queue *queue);
/* Returns NULL at once if there is no item. */
void *queue_try_pop(struct queue *queue);
void queue_close(struct queue *queue);
/* Passes each item that is left to `free_item`, unless that is NULL. */
void queue_free(struct queue *queue, void (*free_item)(void *));

#endif
