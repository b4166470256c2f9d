/*
 * --env-file: variables in dotenv's syntax, as docs/files.md has it. They are secrets, so no error
 * or note repeats anything of the text: each names a line.
 */
#pragma once

#include "job/spec.h"

enum {
    /* Of a file, and of the values that it gives. */
    ENV_FILE_MAX_SIZE = 1024 * 1024
};

/*
 * Sets the text's variables in *variables, a list of NAME=VALUE that may start as NULL. ${NAME} is
 * looked up there, and then in `outer`. Errors and notes start with "PATH:LINE: ".
 */
bool env_file_parse(const GString *text, const char *path, char **outer, GStrv *variables,
                    GStrv *notes, Error **err);

/*
 * Reads the job's env_files, which may be pipes, and makes secrets of their variables. Its `env`
 * overrides them, unless the flags (see job/flags.h) gave the files and not that variable.
 */
bool spec_import_env_files(Spec *spec, const json_t *flags, GStrv *notes, Error **err);
