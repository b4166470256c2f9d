/* Job files. chipq's own have the fields of job/fields.h, and `command`. */
#pragma once

#include "job/draft.h"

/* Reads the file as the importer that recognises it does, or else as one of chipq's own. */
void job_file_read(Draft *draft, const YamlFile *file);
/* As one of chipq's own, whatever it looks like. It has a document. */
void job_file_read_own(Draft *draft, const YamlFile *file);

/*
 * The file that has this job, with only what is set, under the notes as comments. The notes may be
 * NULL. Fails for a value that is not UTF-8, which YAML cannot hold.
 */
char *job_file_format(const Spec *spec, char **notes, Error **err);

/* The JSON Schema of such files, for editors. */
json_t *job_file_schema(void);
