/*
 * Changes to a spec, as JSON. A member replaces that field, and null gives it its default.
 * Variables, parameters, selectors and resources are replaced one by one, and secrets are added to.
 */
#pragma once

#include "base/json.h"
#include "job/spec.h"

/* The spec must have its env. What was derived from a field that changes is derived anew. */
Spec *spec_patch(const Spec *spec, const json_t *patch, Error **err);
/* The patch that leads from one to the other. Both are as from spec_to_brief_json(). */
json_t *spec_json_diff(const json_t *before, const json_t *after);
