/*
 * What a job may have of a pool that is a TPU slice.
 *
 * The tpu_vm of such a pool's node is {name, project, zone, id, digest, type, worker, hosts}, as
 * from CLOUD_ADMIT. Unlike that of CLOUD_HOST it only counts the hosts, since a list in each would
 * grow with their square.
 */
#pragma once

#include "job/inventory.h"
#include "job/spec.h"

/* Whether its hosts or its chips are left for the slice to say. */
bool slice_decides_for(const Spec *spec);

/*
 * Gives the job all chips of each host unless it says how many, and all hosts unless it asks for
 * hosts or chips. Then checks it as below. The TPU is as in cloud/cloud.h, in any state.
 */
bool slice_settle_job(const json_t *tpu, Spec *spec, Error **err);

/* Refuses a job that names another type, or that would wait for ever for the rest of the slice. */
bool slice_check_job(const json_t *tpu_vm, const Spec *spec, Error **err);

/* Whether the job has only some of the hosts, so that libtpu must not look for the others. */
bool slice_is_divided(const json_t *tpu_vm, const Spec *spec);

/*
 * Of chips that chipq does not recognise, such as those of a new generation, Google's count stands.
 * The tpu_vm may be NULL.
 */
void slice_count_chips(const json_t *tpu_vm, Inventory *inventory);
