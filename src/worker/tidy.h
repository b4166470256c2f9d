/* The tasks of job/order.h that free a user's space, or tell what takes it. Each returns its reply.
 */
#pragma once

#include "job/order.h"

json_t *tidy(const Order *order);
json_t *measure(const Order *order);
