/* What can be known of a job's image and its user before there is a pod. */
#pragma once

#include "job/order.h"
#include "wire/plan.h"

#define ARCHITECTURE_LABEL "kubernetes.io/arch"

/* That of chipq-init, as Kubernetes calls it. */
const char *own_architecture(void);

/*
 * A cluster does not tell an image's configuration, so skopeo is asked. Returns the `image` of
 * launch/container.h; and a `caveat` where that is only a guess.
 */
json_t *image_stage(const Order *order, int cancel_fd, Error **err);

/* Fills in the plan's user, as far as this machine knows. */
void image_plan_user(const Order *order, Plan *plan);
/* Whether the image's PATH or WORKDIR, or the plan's command or conda environment, is in /root. */
bool image_uses_root_home(const Order *order, const Plan *plan);
