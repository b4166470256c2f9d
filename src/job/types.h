/* The kinds of value that the rows of job/fields.c may have. */
#pragma once

#include "job/fields.h"

extern const FieldType type_text, type_script, type_path, type_size, type_switch, type_count,
    type_duration, type_list, type_variables, type_resource, type_gpus, type_resources;
