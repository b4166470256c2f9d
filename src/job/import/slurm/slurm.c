#include "job/import/slurm/slurm.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "job/batch_script.h"

#define COUNT "^0*[1-9]\\d{0,5}$"
#define SIZE "^\\d{1,9}(?i:[KMGT]B?)?$"
#define RANGE "\\d{1,9}(-\\d{1,9}(:0*[1-9]\\d{0,8})?)?"

enum {
    DEFAULT_WARNING_S = 60,
    MAX_WARNING_S = 65535,
};

typedef struct {
    Draft *draft;
    const char *path;
    const BatchScript *script;
} ScriptReader;

/* The place of a directive, which may be NULL. */
#define AT(reader, directive) place_of(reader, directive, &(YamlNode){0})

static const YamlNode *place_of(const ScriptReader *reader, const Directive *directive,
                                YamlNode *node)
{
    if (!directive || !directive->line)
        return NULL;
    *node = (YamlNode){.file = reader->path, .line = directive->line, .column = 1};
    return node;
}

static const struct {
    const char *names;
    const char *pattern;
    const char *remedy;
} forms[] = {
    {"^(ntasks(-per-(node|gpu))?|cpus-per-.*|mincpus)$", COUNT, "give a whole number from 1"},
    {"^nodes$", "^0*[1-9]\\d{0,5}(-\\d+)?$", "give a whole number from 1"},
    {"^mem(-per-.*)?$", SIZE, "give a whole number of megabytes, or add K, M, G or T"},
    {"^array$", "^" RANGE "(," RANGE ")*(%\\d{1,6})?$", "write it as in 0-15, 1,3,5 or 0-99:2%10"},
    {"^signal$", "^(?i:[RB]{1,2}:)?\\w+(@\\d{1,5})?$", "write it as in USR1@90 or B:USR1@90"},
    {"^open-mode$", "^(?i:[at])", "give append or truncate"},
    {"^(output|error|chdir|job-name)$", ".", "give it a name, or take the option out"},
};

/* NULL if its value has the right form. */
static const char *remedy_for_value(const Directive *directive)
{
    if (directive->kind == DIRECTIVE_GPUS)
        return slurm_parse_gpus(directive->value, g_str_equal(directive->name, "gres"), NULL) < 0
                   ? "write it as in --gpus-per-node=4, --gres=gpu:4 or --gres=gpu:a100:4"
                   : NULL;
    if (g_str_equal(directive->name, "time") && slurm_parse_time(directive->value) < 0)
        return "give minutes, HOURS:MINUTES:SECONDS or DAYS-HOURS";
    for (size_t i = 0; directive->value && i < G_N_ELEMENTS(forms); i++)
        if (text_matches(forms[i].names, directive->name) &&
            !text_matches(forms[i].pattern, directive->value))
            return forms[i].remedy;
    return NULL;
}

static const struct {
    const char *names;
    const char *flag; /* that takes its place; or NULL */
    const char *remedy;
} refusals[] = {
    {"^cluster", NULL, "take it out, and submit from that cluster's login node"},
    {"^container", "image", "put it on the script's srun line, or give chipq --image and --mount"},
    {"^(gpus-per-socket|tres-per-task)$", "gpus", "use --gpus-per-node, or give chipq --gpus"},
    {"^input$", NULL, "take it out, and give chipq -i with that file as its input"},
    {"^nodefile$", NULL, "name the nodes with --nodelist"},
    {"^test-only$", NULL, "take it out, and give chipq --dry-run"},
    {"^wrap$", NULL, "give chipq --shell and the command"},
    {"", NULL, "take it out"},
};

static void refuse_option(const ScriptReader *reader, const Directive *directive)
{
    size_t i = 0;

    while (!text_matches(refusals[i].names, directive->name))
        i++;
    if (refusals[i].flag && draft_has_flag(reader->draft, refusals[i].flag))
        draft_note(reader->draft, AT(reader, directive), "--%s has no effect: --%s takes its place",
                   directive->name, refusals[i].flag);
    else
        draft_refuse(reader->draft, AT(reader, directive), refusals[i].remedy,
                     "chipq cannot honour --%s", directive->name);
}

/* One that is like none of sbatch's is taken for the option of a site's plugin. */
static bool check_unknown(const ScriptReader *reader, const Directive *directive)
{
    g_auto(GStrv) names = batch_option_names();
    g_autofree char *name = g_strndup(directive->word, strcspn(directive->word, "="));
    const char *bare = name + strspn(name, "-");
    const char *nearest = NULL;

    for (char **each = names; *each && !nearest; each++)
        nearest = g_str_has_prefix(*each, bare) ? *each : NULL;
    nearest = nearest ? nearest : text_nearest(bare, (const char *const *)names);
    if (!nearest && text_matches("^--[a-z][\\w-]*$", name))
        return true;

    g_autofree char *remedy =
        nearest ? g_strdup_printf("did you mean --%s?", nearest) : g_strdup("see `man sbatch`");

    draft_refuse(reader->draft, AT(reader, directive), remedy, "sbatch has no option %s",
                 directive->word);
    return false;
}

static void refuse_stray(const ScriptReader *reader, const Directive *directive)
{
    if (text_matches("^(?i:hetjob|packjob|:)$", directive->word))
        draft_refuse(reader->draft, AT(reader, directive), "ask for the same on every node",
                     "chipq cannot run a heterogeneous job");
    else
        draft_refuse(reader->draft, AT(reader, directive),
                     g_str_is_ascii(directive->word)
                         ? "put # before a comment, and quotes around a value that has spaces"
                         : "type the line anew, with plain dashes and spaces",
                     "'%s' is no option", directive->word);
}

static void note_unread(const ScriptReader *reader, const Directive *directive)
{
    draft_note(reader->draft, AT(reader, directive), "this line has no effect: %s",
               !strstr(directive->word, "#SBATCH") ? "chipq reads only #SBATCH"
               : *directive->word != '#'           ? "as with sbatch, it must not be indented"
                                         : "as with sbatch, it is below the first command");
}

/* Returns whether only a Slurm pool honours it. */
static bool check_directive(const ScriptReader *reader, const Directive *directive)
{
    Draft *draft = reader->draft;
    const YamlNode *at = AT(reader, directive);
    const char *remedy = remedy_for_value(directive);

    if (remedy)
        draft_refuse(draft, at,
                     strchr(directive->value, '$')
                         ? "sbatch expands no variables here: write the value itself"
                         : remedy,
                     "--%s cannot be '%s'", directive->name, directive->value);
    else if (directive->kind == SLURM_UNKNOWN)
        return check_unknown(reader, directive);
    else if (directive->kind == SLURM_NO_VALUE)
        draft_refuse(draft, at, "give it one", "%s needs a value", directive->word);
    else if (directive->kind == DIRECTIVE_REFUSED)
        refuse_option(reader, directive);
    else if (directive->kind == DIRECTIVE_STRAY)
        refuse_stray(reader, directive);
    else if (directive->kind == DIRECTIVE_UNQUOTED)
        draft_refuse(draft, at, "close it, or put a backslash before it", "a quote is left open");
    else if (directive->kind == DIRECTIVE_UNREAD)
        note_unread(reader, directive);
    else if (directive->kind == DIRECTIVE_IDLE)
        draft_note(draft, at, "--%s has no effect%s", directive->name,
                   g_str_equal(directive->name, "no-requeue") ? ": a preempted job runs again"
                                                              : "");
    else if (g_str_equal(directive->name, "gres"))
        return text_matches("(^|,)(?!(gres[/:])?gpu(:|,|$))", directive->value);
    else if (g_str_equal(directive->name, "mem"))
        return text_matches("^0+\\D*$", directive->value);
    return directive->kind == DIRECTIVE_FOR_SLURM;
}

/* Most scripts have several that only Slurm honours, so those share a note. */
static void check_directives(const ScriptReader *reader)
{
    g_autoptr(GString) list = g_string_new(NULL);
    const Directive *first = NULL;

    FOR_EACH_DIRECTIVE(each, reader->script)
    {
        if (!check_directive(reader, each))
            continue;
        g_string_append_printf(list, "%s%s%s", first ? ", " : "", *each->name ? "--" : "",
                               *each->name ? each->name : each->word);
        if (each->kind == DIRECTIVE_GPUS || each->kind == DIRECTIVE_MEMORY)
            g_string_append(list, each->kind == DIRECTIVE_GPUS ? " other than GPUs" : "=0");
        if (first && each->line)
            g_string_append_printf(list, " (line %zu)", each->line);
        first = first ? first : each;
    }
    if (first)
        draft_note(reader->draft, AT(reader, first), "only a Slurm pool honours %s", list->str);
}

/* The last of that name, unless it is a mistake. */
static const Directive *find_good(const ScriptReader *reader, const char *name)
{
    const Directive *found = batch_find(reader->script, name);

    return found && !remedy_for_value(found) ? found : NULL;
}

static const Directive *last_of_kind(const ScriptReader *reader, DirectiveKind kind)
{
    const Directive *found = NULL;

    FOR_EACH_DIRECTIVE(each, reader->script)
    found = each->kind == (int)kind ? each : found;
    return found;
}

static void note_guesses(const ScriptReader *reader, const BatchShape *shape)
{
    const Directive *nodes = find_good(reader, "nodes");
    const Directive *tasks = find_good(reader, "ntasks");
    const Directive *gpus = find_good(reader, "gpus");
    const Directive *exclusive = find_good(reader, "exclusive");

    if (nodes && strchr(nodes->value, '-') && !draft_has_flag(reader->draft, "hosts"))
        draft_note(reader->draft, AT(reader, nodes), "the job gets the fewest nodes of that range");
    if (!nodes && tasks && shape->hosts == 1 && shape->tasks > 1 &&
        !batch_find(reader->script, "ntasks-per-node"))
        draft_note(reader->draft, AT(reader, tasks),
                   "all its tasks go on one host; to spread them, add #SBATCH --nodes");
    if (gpus && slurm_parse_gpus(gpus->value, false, NULL) % shape->hosts != 0)
        draft_note(reader->draft, AT(reader, gpus),
                   "except on a Slurm pool, every host gets %" G_GINT64_FORMAT " GPU%s",
                   shape->gpus, plural(shape->gpus));
    if (exclusive && !shape->gpus && !draft_has_flag(reader->draft, "gpus"))
        draft_note(reader->draft, AT(reader, exclusive),
                   "except on a Slurm pool, the job gets GPUs only if you add --gpus");
}

static void read_resources(const ScriptReader *reader)
{
    BatchShape shape = batch_shape(reader->script);
    Draft *draft = reader->draft;

    draft_set(draft, AT(reader, batch_find(reader->script, "nodes")), "hosts", "%" G_GINT64_FORMAT,
              shape.hosts);
    if (shape.gpus)
        draft_set(draft, AT(reader, last_of_kind(reader, DIRECTIVE_GPUS)), "gpus",
                  "%s%s%" G_GINT64_FORMAT, shape.gpu_type, *shape.gpu_type ? ":" : "", shape.gpus);
    if (shape.cpus)
        draft_set(draft, AT(reader, last_of_kind(reader, DIRECTIVE_CPUS)), "cpus",
                  "%" G_GINT64_FORMAT, shape.cpus);
    if (shape.memory)
        draft_set(draft, AT(reader, last_of_kind(reader, DIRECTIVE_MEMORY)), "memory",
                  "%" G_GINT64_FORMAT, shape.memory);
    note_guesses(reader, &shape);
}

/* Returns how many seconds before the limit it comes. */
static int64_t read_signal(const ScriptReader *reader)
{
    const Directive *signal = find_good(reader, "signal");

    if (!signal)
        return 0;

    const char *start = strchr(signal->value, ':') ? strchr(signal->value, ':') + 1 : signal->value;
    g_auto(GStrv) parts = g_strsplit(start, "@", 2);
    int64_t lead_s = parts[1] ? leading_count(parts[1], MAX_WARNING_S) : DEFAULT_WARNING_S;

    draft_set(reader->draft, AT(reader, signal), "signal", "%s", parts[0]);
    if (lead_s * 1000 > spec_defaults.grace_ms)
        draft_set(reader->draft, AT(reader, signal), "grace", "%" G_GINT64_FORMAT, lead_s);
    return lead_s;
}

/* Slurm warns before the limit. chipq warns at its timeout, and the grace follows. */
static void read_times(const ScriptReader *reader)
{
    const Directive *time = find_good(reader, "time");
    int64_t limit_s = time ? slurm_parse_time(time->value) : 0;
    int64_t lead_s = read_signal(reader);

    if (limit_s > 0)
        draft_set(reader->draft, AT(reader, time), "timeout", "%" G_GINT64_FORMAT,
                  lead_s < limit_s ? limit_s - lead_s : limit_s);
}

static void read_array(const ScriptReader *reader)
{
    const Directive *array = find_good(reader, "array");

    if (!array)
        return;

    g_autofree char *axis = batch_array_axis(reader->script);
    const char *limit = strchr(array->value, '%');

    draft_set(reader->draft, AT(reader, array), "sweep", "%s", axis);
    if (limit)
        draft_set(reader->draft, AT(reader, array), "max_running", "%s", limit + 1);
}

static void read_dependency(const ScriptReader *reader)
{
    const Directive *dependency = find_good(reader, "dependency");

    if (!dependency || !*dependency->value || draft_has_flag(reader->draft, "after") ||
        draft_has_flag(reader->draft, "after_any"))
        return;
    if (!text_matches("^(\\d+|after(ok|any)(:\\d+)+)(,(?1))*$", dependency->value)) {
        draft_refuse(reader->draft, AT(reader, dependency),
                     "chipq has only afterok:JOB and afterany:JOB; give --after JOB or --after-any "
                     "JOB in its place, or run "
                     "`sbatch --dependency= SCRIPT` as the command to do without",
                     "chipq cannot honour --dependency=%s", dependency->value);
        return;
    }

    g_auto(GStrv) conditions = g_strsplit(dependency->value, ",", 0);

    for (char **condition = conditions; *condition; condition++) {
        g_auto(GStrv) parts = g_strsplit(*condition, ":", 0);
        /* Slurm takes a bare id for afterany. */
        const char *field = g_str_equal(parts[0], "afterok") ? "after" : "after_any";

        for (char **id = parts + (parts[1] != NULL); *id; id++)
            draft_set(reader->draft, AT(reader, dependency), field, "%s", *id);
    }
    draft_note(reader->draft, AT(reader, dependency), "those are chipq's ids, and not Slurm's");
}

static void read_export(const ScriptReader *reader)
{
    const Directive *export = find_good(reader, "export");
    g_auto(GStrv) items = g_strsplit(export ? export->value : "ALL", ",", 0);
    bool has_all = false;

    for (char **item = items; *item; item++) {
        has_all |= g_ascii_strcasecmp(*item, "ALL") == 0;
        if (strchr(*item, '='))
            draft_set(reader->draft, AT(reader, export), "env", "%s", *item);
    }
    if (!has_all)
        draft_note(reader->draft, AT(reader, export),
                   "--export takes nothing away: the job has the environment that any job has");
}

static void read_name(const ScriptReader *reader)
{
    const Directive *name = find_good(reader, "job-name");
    g_autofree char *base = g_path_get_basename(reader->path);
    g_autofree char *valid = g_utf8_make_valid(name ? name->value : base, -1);

    draft_set(reader->draft, AT(reader, name), "name", "%s", valid);
}

/* What works otherwise than whoever wrote the line may expect. */
static void note_body(const ScriptReader *reader, const char *text)
{
    static const char *const traps[][2] = {
        {"^[^#]*(dirname|readlink|realpath)[^#]*\\$\\{?(0|BASH_SOURCE)",
         "as with sbatch, $0 is a copy of the script; $SLURM_SUBMIT_DIR is where you submit"},
        {"^([^#]*[;&|(`])?\\s*sbatch\\s",
         "what sbatch submits goes straight to Slurm, and is no job of chipq's"},
    };
    g_auto(GStrv) lines = g_strsplit(text, "\n", 0);

    for (size_t i = 0; i < G_N_ELEMENTS(traps); i++) {
        g_autoptr(GRegex) regex = g_regex_new(traps[i][0], G_REGEX_RAW, 0, NULL);
        size_t at = 0;

        while (lines[at] && !g_regex_match(regex, lines[at], 0, NULL))
            at++;
        if (lines[at])
            draft_note(reader->draft, AT(reader, &(Directive){.line = at + 1}), "%s", traps[i][1]);
    }
}

bool slurm_import_recognises(const char *path, const GString *text)
{
    if (g_str_has_suffix(path, ".yaml") || g_str_has_suffix(path, ".yml"))
        return false;
    return batch_text_has_directives(text->str) ||
           (g_str_has_prefix(text_skip_bom(text->str), "#!") &&
            text_matches("^.*[/ ](ba|z|k|da|t?c)?sh\\s", text->str));
}

void slurm_import_read(Draft *draft, const char *path, const GString *given, char **command)
{
    /* No shell can run a script that has Windows' line ends. */
    g_autoptr(GString) text = g_string_new(text_skip_bom(given->str));

    if (given->len > SPEC_MAX_STRING || strlen(given->str) < given->len || text->len == 0) {
        draft_refuse(draft, NULL, "keep the directives in a short script, which calls the rest",
                     "%s is empty, is not text, or is larger than 128 KiB", path);
        return;
    }
    g_string_replace(text, "\r\n", "\n", 0);
    if (!strchr(text->str, '\n'))
        g_strdelimit(text->str, "\r", '\n');

    g_autoptr(BatchScript) script = batch_script_parse(text->str, command);
    const ScriptReader reader = {draft, path, script};

    draft_set(draft, NULL, "batch_script", "%s", text->str);
    check_directives(&reader);
    read_name(&reader);
    read_resources(&reader);
    read_times(&reader);
    read_array(&reader);
    read_dependency(&reader);
    read_export(&reader);
    note_body(&reader, text->str);
    if (batch_find(script, "hold"))
        draft_set(draft, NULL, "hold", "true");
}
