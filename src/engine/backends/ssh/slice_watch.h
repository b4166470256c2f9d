/* Asks Google what has become of the slice under an attempt, whose silent hosts cannot say. */
#pragma once

#include "job/task.h"
#include "proto/journal.h"

typedef struct SliceWatch SliceWatch;

/* NULL unless the handle is of an attempt on a slice. Each answer calls wake(data). */
SliceWatch *slice_watch_new(const Task *task, const json_t *handle, void (*wake)(void *data),
                            void *data);
void slice_watch_free(SliceWatch *watch);

/*
 * For while a host is out of reach. Returns the preemption once Google has said that the slice is
 * no longer the ready one that the attempt began on, and until then NULL. It does not block, and
 * asks every tpu_poll for as long as it is called. The watch may be NULL.
 */
const Outcome *slice_watch_loss(SliceWatch *watch);
