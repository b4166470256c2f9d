/* The local engine's answers to questions, which start nothing. See engine.h. */
#pragma once

#include "job/order.h"

json_t *local_survey(const Order *order);
json_t *local_describe(const Order *order);
