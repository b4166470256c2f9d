/* What it takes for a job's Python to use the user's environment with the copy's code. */
#pragma once

#include "cli/snapshot/file_list.h"
#include "job/spec.h"

/* The absolute paths of the .py and .sh files that the job names, which may not exist; or NULL. */
GStrv python_list_scripts(const Spec *spec);
/* Whether its set-up or its command makes a virtual environment, or fills one from a lock file. */
bool python_builds_venv(const Spec *spec);
/* Whether either has `uv run` in a project, which builds an environment if it finds none. */
bool python_syncs_project(const Spec *spec, const FileList *files);
/* Whether either installs a project as editable. */
bool python_installs_editable(const Spec *spec);

/*
 * The directories of the copy that PYTHONPATH, or an editable install in an environment that the
 * job may use, has in the original. They are paths in the snapshot. NULL if there are none.
 */
GStrv python_find_imports(const Spec *spec, char **inherited, const FileList *files);
