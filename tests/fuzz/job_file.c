/* Job files, chipq's own and other tools'. What `chipq convert` prints must give the same job. */
#include "job/file/job_file.h"
#include "fuzz.h"
#include "job/fields.h"
#include "job/file/defaults.h"
#include "job/grid.h"
#include "job/validate.h"

/* An axis can be spelt in many ways, and it is the values that must be kept. */
static void respell(char **item)
{
    bool is_list = **item != '@' && !axis_path(*item);
    g_autoptr(SweepGrid) grid = is_list ? grid_parse((char *[]){*item, NULL}, NULL) : NULL;

    if (!grid)
        return;

    const Axis *axis = grid->axes->pdata[0];
    g_autofree const char **values = g_new0(const char *, axis->rows->len + 1);

    for (guint i = 0; i < axis->rows->len; i++)
        values[i] = *(GStrv)axis->rows->pdata[i];
    g_free(*item);
    *item = axis_format(axis->names[0], values);
}

static Spec *read_job(const char *text, size_t size, Error **err)
{
    g_autoptr(YamlFile) file = yaml_file_load_all(fuzz_file(text, size), err);
    g_autoptr(Draft) draft = draft_new("/nonexistent", NULL);

    if (!file)
        return NULL;
    job_file_read(draft, file);
    g_strfreev(draft_notes(draft));

    Spec *spec = draft_finish(draft, err);

    /* The command line always gives a list, if only an empty one. */
    if (spec && !spec->command)
        spec->command = g_new0(char *, 1);
    for (char **item = spec ? spec->sweep : NULL; item && *item; item++)
        respell(item);
    return spec;
}

static void check_printed(const Spec *spec)
{
    Error *err = NULL;
    g_autofree char *printed = job_file_format(spec, NULL, &err);

    if (!fuzz_accepted(printed, &err))
        return;

    g_autoptr(Spec) copy = read_job(printed, strlen(printed), &err);

    fuzz_accepted(true, &err);

    g_autoptr(json_t) before = spec_to_json(spec);
    g_autoptr(json_t) after = spec_to_json(copy);

    fuzz_assert_same(before, after);
}

/* As a .chipq.yaml, beneath a job that says nothing. */
static void check_as_defaults(const char *text, size_t size)
{
    Error *err = NULL;
    g_autoptr(YamlFile) file = yaml_file_load_all(fuzz_file(text, size), NULL);
    g_autoptr(Draft) draft = draft_new("/nonexistent", NULL);
    g_autoptr(json_t) given = json_object();

    if (!file || file->documents->len == 0)
        return;
    job_file_read_own(draft, file);

    g_autoptr(Spec) beneath = draft_finish(draft, &err);

    if (!fuzz_accepted(beneath, &err))
        return;

    Defaults defaults = {.spec = beneath};
    g_autoptr(Spec) spec = defaults_apply(&defaults, spec_new(), given, &err);

    if (fuzz_accepted(spec, &err))
        g_free(defaults_kept(&defaults, spec, given));
}

void fuzz(const char *input, size_t size)
{
    Error *err = NULL;
    g_autoptr(Spec) spec = read_job(input, size, &err);

    check_as_defaults(input, size);
    if (!fuzz_accepted(spec, &err))
        return;
    check_printed(spec);
    if (fuzz_accepted(spec_import_env(spec, &err) && spec_complete(spec, &err), &err))
        fuzz_check_spec(spec);
}
