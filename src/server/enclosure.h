/* What a shared queue asks its spawner to put around an attempt. */
#pragma once

#include "job/order.h"
#include "wire/shared.h"

/* Leaves it empty unless the order is for a local attempt, and the spawner can make cgroups. */
void enclosure_plan(const Order *order, Enclosure *enclosure);
/* Whether all of these devices are closed to the jobs that they have not been given to. */
bool enclosure_fences(const json_t *abilities, const GPtrArray *devices);
/* True if the attempt's worker is shut out from the devices that its order does not give it. */
bool enclosure_has_fence(const Order *order);
