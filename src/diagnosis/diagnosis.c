#include "diagnosis/diagnosis.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/tail.h"
#include "base/text.h"
#include "diagnosis/complaints.h"
#include "diagnosis/failures.h"
#include "diagnosis/left_out.h"
#include "diagnosis/pattern.h"

enum {
    MAX_TAIL = 64 * 1024,
    /* The other ranks that are looked at, and how much of their logs in all. */
    MAX_PEERS = 64,
    MAX_PEER_TAILS = 512 * 1024,
    MAX_CHAIN = 4,
    LAST_WORDS = 5,  /* the lines in which a job may say that it lacks a file */
    MAX_SHOWN = 600, /* characters of a line */
};

/* What one log shows, from the least telling to the most. */
typedef enum {
    SHOWS_NOTHING,
    SHOWS_SYMPTOM,
    SHOWS_EXCEPTION, /* that is in no row */
    SHOWS_CAUSE,
} Significance;

typedef struct {
    Significance shows;
    Diagnosis *diagnosis;
} LogFinding;

static const char tpu_path[] = "projects/(?<project>\\w[\\w.:-]{0,127})/locations/"
                               "(?<zone>\\w[\\w-]{0,62})/nodes/(?<name>\\w[\\w-]{0,127})";
static const char tpu_name[] = "(from name '(b')?|TPU \")(?<name>\\w[\\w-]{0,127})['\"]";

static unsigned traits_of(const FailedAttempt *failed)
{
    const Spec *spec = failed->spec;
    bool is_pod = failed->engine == &engine_kubernetes;
    bool is_isolated = spec->container.image && !runtime_is_apptainer(failed->runtime);
    unsigned traits = 0;

    traits |= spec->container.image ? IN_CONTAINER : 0;
    traits |= is_isolated && !is_pod ? HAS_SWITCHES : 0;
    traits |= is_isolated && container_has_own_shm(&spec->container) ? HAS_OWN_SHM : 0;
    traits |= failed->engine == &engine_local ? ON_LOCAL : 0;
    traits |= is_pod ? ON_KUBERNETES : 0;
    traits |= failed->engine == &engine_slurm ? ON_SLURM : 0;
    traits |= spec->hosts > 1 ? HAS_HOSTS : 0;
    traits |= resources_get(spec->resources, "gpu") > 0 ? HAS_GPUS : 0;
    traits |= resources_get(spec->resources, "tpu") > 0 ? HAS_TPUS : 0;
    traits |= resources_get(spec->resources, "ipu") > 0 ? HAS_IPUS : 0;
    traits |= spec->tpu_name ? HAS_TPU_NAME : 0;
    traits |= resources_get(spec->resources, "memory") > 0 ? HAS_MEMORY : 0;
    traits |= failed->engine && failed->engine->is_remote && !failed->engine->shares_files
                  ? LACKS_OUR_FILES
                  : 0;
    traits |= failed->copy && failed->copy->has_links ? HAS_LINKS : 0;
    return traits;
}

static const char *choose_remedy(const KnownFailure *failure, unsigned traits)
{
    const RemedyText *remedy = failure->remedies;

    while (remedy->traits & ~traits)
        remedy++;
    return remedy->text;
}

/* The TPU that the program asked for, which need not be the one that the job was given. */
static char *tpu_options(const Spec *spec, const char *message)
{
    g_autoptr(GMatchInfo) path = pattern_find(tpu_path, message);
    g_autoptr(GMatchInfo) named = path ? NULL : pattern_find(tpu_name, message);
    g_autofree char *name = match_group(path ? path : named, "name");
    bool is_jobs = !path && spec->tpu_name && (!name || g_str_equal(name, spec->tpu_name));
    g_autofree char *zone = is_jobs ? g_strdup(spec->zone) : match_group(path, "zone");
    g_autofree char *project = is_jobs ? g_strdup(spec->project) : match_group(path, "project");
    GString *options = g_string_new("--tpu-name ");

    g_string_append(options, is_jobs ? spec->tpu_name : name ? name : "NAME");
    if (zone)
        g_string_append_printf(options, " --zone %s", zone);
    if (project)
        g_string_append_printf(options, " --project %s", project);
    return g_string_free(options, false);
}

static char *value_of(const char *word, const FailedAttempt *failed, int rank,
                      const GMatchInfo *match)
{
    if (g_str_equal(word, "job"))
        return g_strdup_printf("%" PRId64, failed->job_id);
    if (g_str_equal(word, "rank"))
        return g_strdup_printf("%d", rank);
    if (g_str_equal(word, "tpu"))
        return tpu_options(failed->spec, match ? g_match_info_get_string(match) : "");

    g_autofree char *group = match_group(match, word);

    return group ? text_quote(group) : g_ascii_strup(word, -1);
}

static char *fill_in(const char *template, const FailedAttempt *failed, int rank,
                     const GMatchInfo *match)
{
    g_auto(GStrv) parts = g_strsplit_set(template, "{}", 0);

    for (guint i = 1; i < g_strv_length(parts); i += 2) {
        g_autofree char *word = parts[i];

        parts[i] = value_of(word, failed, rank, match);
    }
    return g_strjoinv("", parts);
}

static char *line_of(const GMatchInfo *match)
{
    const char *text = g_match_info_get_string(match);
    int start;

    g_match_info_fetch_pos(match, 0, &start, NULL);
    while (start > 0 && text[start - 1] != '\n')
        start--;

    g_autofree char *line = g_strchug(g_strndup(text + start, strcspn(text + start, "\n")));

    if (g_utf8_strlen(line, -1) <= MAX_SHOWN)
        return g_steal_pointer(&line);
    *g_utf8_offset_to_pointer(line, MAX_SHOWN) = '\0';
    return g_strconcat(line, "...", NULL);
}

/* The match is that of the row's pattern, or NULL if something else has shown the failure. */
static Diagnosis *word_diagnosis(const FailedAttempt *failed, const KnownFailure *failure, int rank,
                                 const GMatchInfo *match)
{
    Diagnosis *diagnosis = g_new(Diagnosis, 1);

    *diagnosis = (Diagnosis){
        .kind = failure->kind,
        .cause = fill_in(failure->cause, failed, rank, match),
        .remedy = fill_in(choose_remedy(failure, traits_of(failed)), failed, rank, match),
        .line = match ? line_of(match) : NULL,
        .rank = rank,
    };
    return diagnosis;
}

void diagnosis_free(Diagnosis *diagnosis)
{
    if (!diagnosis)
        return;
    g_free(diagnosis->cause);
    g_free(diagnosis->remedy);
    g_free(diagnosis->line);
    g_free(diagnosis);
}

static void finding_clear(LogFinding *finding)
{
    diagnosis_free(finding->diagnosis);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LogFinding, finding_clear)

static void finding_move(LogFinding *to, LogFinding *from)
{
    finding_clear(to);
    *to = *from;
    *from = (LogFinding){0};
}

static bool is_hang(const Outcome *outcome)
{
    return outcome->cause == CAUSE_TIMEOUT || outcome->cause == CAUSE_STALL;
}

static LogFinding match_text(const FailedAttempt *failed, int rank, const char *text)
{
    unsigned traits = traits_of(failed);

    for (const KnownFailure *row = known_failures; row->kind; row++) {
        bool applies =
            !(row->only_with & ~traits) &&
            (is_hang(failed->outcome) ? row->hangs || row->only_hangs : !row->only_hangs);
        g_autoptr(GMatchInfo) match =
            applies && row->pattern ? pattern_find(row->pattern, text) : NULL;

        if (match)
            return (LogFinding){row->is_symptom ? SHOWS_SYMPTOM : SHOWS_CAUSE,
                                word_diagnosis(failed, row, rank, match)};
    }
    return (LogFinding){0};
}

static LogFinding match_complaint(const FailedAttempt *failed, int rank, const Complaint *complaint)
{
    const Complaint *link = complaint;

    for (int depth = 0; link && depth < MAX_CHAIN; depth++, link = link->cause) {
        LogFinding finding = match_text(failed, rank, link->text->str);

        if (finding.shows)
            return finding;
    }
    if (complaint->form != COMPLAINT_EXCEPTION || is_hang(failed->outcome))
        return (LogFinding){0};

    g_autoptr(GMatchInfo) first_line = pattern_find("\\A", complaint->text->str);

    return (LogFinding){SHOWS_EXCEPTION,
                        word_diagnosis(failed, &failure_of_peer, rank, first_line)};
}

/*
 * Goes back from the end, past symptoms. A process is judged by its last error alone. Of several
 * that a launcher has told apart, the one that failed first is to blame.
 */
static LogFinding read_log_of(const FailedAttempt *failed, int rank, size_t max_bytes)
{
    g_autoptr(GPtrArray) complaints =
        complaints_read(failed->logs[rank], max_bytes, is_hang(failed->outcome));
    g_autoptr(GHashTable) judged = g_hash_table_new(g_int_hash, g_int_equal);
    LogFinding best = {0};

    for (guint i = complaints->len; i > 0; i--) {
        Complaint *complaint = complaints->pdata[i - 1];
        bool is_anonymous = complaint->process == NO_PROCESS;

        if (g_hash_table_contains(judged, &complaint->process) ||
            (is_anonymous && best.shows > SHOWS_SYMPTOM))
            continue;

        g_auto(LogFinding) finding = match_complaint(failed, rank, complaint);
        bool is_cause = finding.shows > SHOWS_SYMPTOM;

        if (is_cause || (!finding.shows && !best.shows && complaint->form != COMPLAINT_REMARK))
            g_hash_table_add(judged, &complaint->process);
        if (is_cause || (finding.shows && best.shows <= SHOWS_SYMPTOM))
            finding_move(&best, &finding);
        if (is_cause && is_anonymous)
            break;
    }
    return best;
}

static void examine_peers(const FailedAttempt *failed, int first, LogFinding *best)
{
    int ranks = (int)MIN(failed->spec->hosts, MAX_PEERS);

    for (int rank = 0; rank < ranks && best->shows < SHOWS_CAUSE; rank++) {
        if (rank == first)
            continue;

        g_auto(LogFinding) finding =
            read_log_of(failed, rank, MIN(MAX_PEER_TAILS / ranks, MAX_TAIL));

        if (finding.shows > best->shows)
            finding_move(best, &finding);
    }
}

static Diagnosis *diagnose_logs(const FailedAttempt *failed, int rank)
{
    g_auto(LogFinding) finding = read_log_of(failed, rank, MAX_TAIL);

    /* Its own exception is in its last lines, and there is nothing to add. */
    if (finding.shows == SHOWS_EXCEPTION)
        return NULL;
    if (finding.shows == SHOWS_SYMPTOM || is_hang(failed->outcome))
        examine_peers(failed, rank, &finding);
    return g_steal_pointer(&finding.diagnosis);
}

static Diagnosis *diagnose_end(const FailedAttempt *failed, int rank)
{
    const Outcome *outcome = failed->outcome;

    for (const KnownFailure *row = known_failures; row->kind; row++)
        if (outcome->out_of_memory ? row->out_of_memory
                                   : row->signal && row->signal == outcome->signal)
            return word_diagnosis(failed, row, rank, NULL);
    return NULL;
}

static Diagnosis *word_left_out(const FailedAttempt *failed, int rank, const char *path,
                                const char *line)
{
    g_autofree char *printable = text_printable(path);
    g_autoptr(GMatchInfo) name = pattern_find("(?<path>.+)", printable);
    g_autoptr(GMatchInfo) whole = pattern_find("\\A", line);
    const KnownFailure *failure =
        g_str_has_prefix(path, "../") ? &failure_outside_copy : &failure_left_out;
    Diagnosis *diagnosis = word_diagnosis(failed, failure, rank, name);

    g_free(diagnosis->line);
    diagnosis->line = whole ? line_of(whole) : NULL;
    return diagnosis;
}

static Diagnosis *diagnose_left_out(const FailedAttempt *failed, int rank)
{
    if (!failed->copy || !failed->copy->left_out)
        return NULL;

    const char *detail = failed->outcome->detail;
    const char *path = left_out_find(failed->copy, failed->job_id, detail);
    g_auto(GStrv) lines = path ? NULL : tail_lines(failed->logs[rank], LAST_WORDS);

    if (path)
        return word_left_out(failed, rank, path, detail);
    for (guint i = lines ? g_strv_length(lines) : 0; i-- > 0;) {
        g_autofree char *line = text_printable(lines[i]);

        if ((path = left_out_find(failed->copy, failed->job_id, line)))
            return word_left_out(failed, rank, path, line);
    }
    return NULL;
}

/* A warning of a missing file may come just before a failure that has nothing to do with it. */
static Diagnosis *diagnose_words(const FailedAttempt *failed, int rank)
{
    g_autoptr(Diagnosis) known = diagnose_logs(failed, rank);
    Diagnosis *lack = !known || g_str_has_prefix(known->kind, "missing-")
                          ? diagnose_left_out(failed, rank)
                          : NULL;

    return lack ? lack : g_steal_pointer(&known);
}

/* What a program last said has no bearing on an end that came from outside. */
static bool was_ended_from_outside(const Outcome *outcome)
{
    int signal = outcome->signal;

    return outcome->out_of_memory || signal == SIGKILL || signal == SIGTERM || signal == SIGINT ||
           signal == SIGHUP;
}

Diagnosis *diagnose(const FailedAttempt *failed)
{
    const Outcome *outcome = failed->outcome;
    int rank = CLAMP(outcome->rank, 0, (int)failed->spec->hosts - 1);
    bool has_failed = outcome->cause == CAUSE_EXIT || outcome->cause == CAUSE_SIGNAL ||
                      outcome->cause == CAUSE_SETUP;

    if (is_hang(outcome))
        return diagnose_logs(failed, rank);
    if (!has_failed || outcome_is_success(outcome))
        return NULL;

    Diagnosis *diagnosis = was_ended_from_outside(outcome) ? NULL : diagnose_words(failed, rank);

    return diagnosis ? diagnosis : diagnose_end(failed, rank);
}

json_t *diagnose_to_json(const FailedAttempt *failed, int last_lines)
{
    g_autoptr(Diagnosis) diagnosis = diagnose(failed);

    if (!diagnosis)
        return json_null();

    g_auto(GStrv) lines = tail_lines(failed->logs[diagnosis->rank], last_lines);

    /* clang-format off */
    return json_pack("{s:s, s:o, s:o, s:o, s:i, s:o}",
        "kind", diagnosis->kind,
        "cause", json_text(diagnosis->cause),
        "cure", json_text(diagnosis->remedy),
        "line", json_text(diagnosis->line),
        "rank", diagnosis->rank,
        "last_lines", json_bytes_list((const char **)lines));
    /* clang-format on */
}
