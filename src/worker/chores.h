/* The tasks of job/order.h that keep the daemon from waiting on files. Each returns its reply. */
#pragma once

#include "job/order.h"

json_t *chore_stage(const Order *order, int progress_fd, Error **err);
json_t *chore_vet(const Order *order);
json_t *chore_store(const Order *order, int tar_fd, Error **err);
/* For TASK_UNZIP, and without a zip for TASK_MERGE. */
json_t *chore_convert(const Order *order, int zip_fd, Error **err);
