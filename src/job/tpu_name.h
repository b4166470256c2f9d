/* How a job names a Cloud TPU. What passes these checks can stand in a URL as it is. */
#pragma once

#include "job/spec.h"
#include "proto/journal.h"

/* NAME, or projects/PROJECT/locations/ZONE/nodes/NAME. */
bool check_tpu_name(const char *name, Error **err);
bool check_project(const char *project, Error **err);
bool check_zone(const char *zone, Error **err);

/* Takes a long name apart, and refuses a project or a zone that has no TPU to go with it. */
bool spec_settle_tpu_name(Spec *spec, Error **err);

/* Of a TPU as cloud/cloud.h describes it: "grpc://10.0.0.2:8470,grpc://10.0.0.3:8470". */
char *tpu_addresses(const json_t *tpu);

/* The preemption of an attempt that has lost that TPU. Its fate follows "which". */
Outcome tpu_loss(const char *name, const char *fate);
