#include "cli/args/completion.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/embedded.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "cli/ssh/ssh.h"
#include "cli/term/job_text.h"

/* Keeps a last word that is empty, or ends in a backslash. */
#define CURSOR "\001"

enum {
    TIMEOUT_S = 2,
};

/* But for the first two, the shell knows best, and there is no list. */
typedef enum {
    CANDIDATES_WORDS,
    CANDIDATES_STEMS, /* beginnings of words, which no space should follow */
    CANDIDATES_FILES,
    CANDIDATES_DIRECTORIES,
    CANDIDATES_PROGRAMS,
} CandidatesKind;

typedef struct {
    CandidatesKind kind;
    char *lead;   /* "--option=" if the word starts so, and otherwise empty */
    GStrv words;  /* whole and unquoted, also those that start otherwise; or NULL */
    GStrv labels; /* one for each, for people. Both are printable */
} Candidates;

static void candidates_clear(Candidates *found)
{
    g_free(found->lead);
    g_strfreev(found->words);
    g_strfreev(found->labels);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Candidates, candidates_clear)

typedef struct {
    Candidates *found;
    const Command *command;
    GArray *infos;
    const char *job_states; /* as in a Command */

    /* From the words before the last. */
    GStrv operands;
    const OptionInfo *awaited; /* the option whose value comes next, or NULL */
    bool is_past_options;
} CompletionState;

static void offer(Candidates *found, const char *word, const char *label)
{
    g_autofree char *whole = g_strconcat(found->lead, word, NULL);
    g_autofree char *printable = text_printable(whole);
    g_autofree char *safe_label = text_printable(label ? label : "");

    if (!g_str_equal(whole, printable) ||
        (found->words && g_strv_contains((const char *const *)found->words, whole)))
        return;
    strv_append(&found->words, whole);
    strv_append(&found->labels, safe_label);
}

/* Starts no server. ssh may ask for a password, so another machine's is left alone. */
static json_t *ask_server(const char *path)
{
    g_autoptr(Error) ignored = NULL;
    g_autoptr(Home) home = remote_is_set() ? NULL : home_open(&ignored);
    AUTO_FD fd = home ? home_connect(home) : -1;

    return fd < 0 ? NULL
                  : client_exchange(fd, &(ApiCall){.method = "GET", .path = path, .is_quiet = true},
                                    &ignored);
}

static void offer_job(Candidates *found, const json_t *job)
{
    const char *ending = found->kind == CANDIDATES_STEMS ? ":" : "";
    const char *state = json_get_string(job, "state");
    const char *name = json_get_string(job, "name");
    g_autofree char *id = id_of(job);
    g_autofree char *by_id = g_strconcat(id, ending, NULL);
    g_autofree char *by_name = g_strconcat(name, ending, NULL);
    g_autofree char *id_label = g_strconcat(name, ", ", state, NULL);
    g_autofree char *name_label = g_strconcat("job ", id, ", ", state, NULL);

    offer(found, by_id, id_label);
    if (!word_is_option(name))
        offer(found, by_name, name_label);
}

/* From the end of the list, so that a name gets the label of a late job. */
static void offer_jobs_with(const CompletionState *state, const char *member)
{
    g_autoptr(json_t) reply = ask_server("/v1/jobs?ended=100&queued=100");
    const json_t *jobs = json_object_get(reply, "jobs");

    for (size_t i = json_array_size(jobs); i-- > 0;) {
        const json_t *job = json_array_get(jobs, i);

        if (json_has(job, member) &&
            (!state->job_states || strstr(state->job_states, json_get_string(job, "state"))))
            offer_job(state->found, job);
    }
}

static void offer_jobs(const CompletionState *state)
{
    offer_jobs_with(state, "id");
}

static void offer_sweeps(const CompletionState *state)
{
    offer_jobs_with(state, "sweep");
}

/* Pressing Tab logs in to no host. */
static json_t *ask_status(void)
{
    return ask_server("/v1/status?survey=false");
}

static void offer_pools(const CompletionState *state)
{
    g_autoptr(json_t) status = ask_status();

    json_for_item(pool, json_object_get(status, "pools"))
        offer(state->found, json_get_string(pool, "name"), json_get_string(pool, "engine"));
}

static void offer_hosts(const CompletionState *state)
{
    g_autoptr(json_t) status = ask_status();

    json_for_item(pool, json_object_get(status, "pools"))
        json_for_item(host, json_object_get(pool, "hosts"))
            offer(state->found, json_get_string(host, "name"), json_get_string(host, "state"));
}

static void offer_devices(const CompletionState *state)
{
    g_autoptr(json_t) status = ask_status();

    json_for_member(resource, resource_status, json_object_get(status, "resources")) {
        offer(state->found, resource, NULL);
        json_for_item(device, json_object_get(resource_status, "devices")) {
            g_autofree char *name =
                g_strjoin(":", resource, json_get_string(device, "number"), NULL);

            offer(state->found, name, json_get_string(device, "model"));
        }
    }
    offer_hosts(state);
}

static void offer_fields(const CompletionState *state)
{
    for (const Field *field = job_fields; field->name; field++) {
        g_autofree char *flag = field_flag(field);

        offer(state->found, flag + strlen("--"), field->help);
    }
}

static void offer_shells(const CompletionState *state)
{
    for (const Embedded *file = embedded_files; file->name; file++)
        offer(state->found, strrchr(file->name, '.') + 1, NULL);
}

static void offer_states(const CompletionState *state)
{
    for (const char *const *name =
             (const char *[]){"queued", "running", "succeeded", "failed", "stopped", NULL};
         *name; name++)
        offer(state->found, *name, NULL);
}

/* By the name that a value or an operand has in help. */
static const struct {
    const char *name;
    CandidatesKind kind;
    void (*offer)(const CompletionState *state);
} meanings[] = {
    {"JOB", CANDIDATES_WORDS, offer_jobs},
    {"JOB:PATH", CANDIDATES_STEMS, offer_jobs},
    {"SWEEP", CANDIDATES_WORDS, offer_sweeps},
    {"POOL", CANDIDATES_WORDS, offer_pools},
    {"DEVICE", CANDIDATES_WORDS, offer_devices},
    {"OPTION", CANDIDATES_WORDS, offer_fields},
    {"STATE", CANDIDATES_WORDS, offer_states},
    {"SHELL", CANDIDATES_WORDS, offer_shells},
    {"FILE", CANDIDATES_FILES, NULL},
    {"PATH", CANDIDATES_FILES, NULL},
    {"DEST", CANDIDATES_FILES, NULL},
    {"SRC:DST[:ro]", CANDIDATES_FILES, NULL},
    {"NAME=A,B|CSV", CANDIDATES_FILES, NULL},
    {"DIR", CANDIDATES_DIRECTORIES, NULL},
    {"DIR|URL", CANDIDATES_DIRECTORIES, NULL},
    {"COMMAND", CANDIDATES_PROGRAMS, NULL},
};

static void offer_meaning(const CompletionState *state, const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(meanings); i++) {
        if (!g_str_equal(meanings[i].name, name))
            continue;
        state->found->kind = meanings[i].kind;
        if (meanings[i].offer)
            meanings[i].offer(state);
    }
}

static void offer_value(const CompletionState *state, const OptionInfo *info)
{
    for (const char *const *choice = info->field ? info->field->choices : NULL; choice && *choice;
         choice++)
        offer(state->found, *choice, NULL);
    if (g_str_equal(info->option.name, "--node"))
        offer_hosts(state);
    else if (info->option.value_name)
        offer_meaning(state, info->option.value_name);
}

/* Offers the next word of a phrase that starts with the words that were typed. */
static void offer_next(Candidates *found, char **typed, const char *phrase, const char *label)
{
    g_auto(GStrv) words = g_strsplit(phrase, " ", 0);
    char **next = words;

    for (; typed && *typed; typed++, next++)
        if (g_strcmp0(*typed, *next) != 0)
            return;
    if (*next && g_ascii_islower(**next))
        offer(found, *next, next[1] ? NULL : label);
}

static void offer_operand(CompletionState *state)
{
    const Command *command = state->command;
    int count = (int)g_strv_length(state->operands);
    g_auto(GStrv) parts = g_strsplit_set(command->operands, " [].-", 0);
    const char *name = "";

    for (const char *const *form = command->forms; form && *form; form++)
        offer_next(state->found, state->operands,
                   *form + strlen("chipq ") + strlen(command->name) + 1, NULL);
    for (int i = 0, seen = 0; parts[i] && seen <= count; i++)
        if (*parts[i] && ++seen)
            name = parts[i];
    state->job_states = command->job_states;
    if (command->command_at && count >= command->command_at)
        state->found->kind = CANDIDATES_FILES;
    else if (count < command_max_operands(command))
        offer_meaning(state, name);
}

static void offer_options(const CompletionState *state)
{
    for (const OptionInfo *info = (OptionInfo *)state->infos->data; info->group; info++)
        if (info->option.help)
            offer(state->found, info->option.name, info->option.help);
    offer(state->found, "--help", "Show the options and an example");
}

/* As args_parse() does, but a mistake must not end it. */
static void pass_word(CompletionState *state, const char *word)
{
    const OptionInfo *info = options_find(state->infos, word);

    if (state->awaited) {
        state->awaited = NULL;
    } else if (state->is_past_options || !word_is_option(word)) {
        strv_append(&state->operands, word);
        state->is_past_options |= (int)g_strv_length(state->operands) == state->command->command_at;
    } else if (g_str_equal(word, "--")) {
        state->is_past_options = true;
    } else if (info && info->option.value_name) {
        state->awaited = info;
    }
}

static void offer_in_option(const CompletionState *state, const char *word)
{
    g_autofree char *name = g_strndup(word, strcspn(word, "="));
    const OptionInfo *info = options_find(state->infos, name);

    if (!strchr(word, '=')) {
        offer_options(state);
    } else if (info) {
        g_free(state->found->lead);
        state->found->lead = g_strconcat(name, "=", NULL);
        offer_value(state, info);
    }
}

static void offer_arguments(Candidates *found, const Command *command, char **words,
                            const char *last)
{
    g_autoptr(GArray) infos = command_options(command);
    CompletionState state = {found, command, infos, .operands = g_new0(char *, 1)};

    for (; *words; words++)
        pass_word(&state, *words);
    if (state.awaited)
        offer_value(&state, state.awaited);
    else if (!state.is_past_options && (*last == '-' || command_max_operands(command) == 0))
        offer_in_option(&state, last);
    else
        offer_operand(&state);
    g_strfreev(state.operands);
}

/* The words follow the program's name, and the last may be empty. */
static void candidates_find(Candidates *found, const Command *const *commands, char **words)
{
    guint count = g_strv_length(words) - 1;
    g_auto(GStrv) before = g_strdupv(words);
    g_autofree char *last = g_steal_pointer(&before[count]);
    bool is_about = g_strcmp0(before[0], "help") == 0;
    char **rest = before + is_about;
    const Command *command = *rest ? commands_find(commands, &rest, NULL) : NULL;

    *found = (Candidates){.lead = g_strdup("")};
    if (command && !is_about)
        offer_arguments(found, command, rest, last);
    for (size_t i = 0; !command && commands[i]; i++)
        offer_next(found, rest, commands[i]->name, commands[i]->summary);
    if (count == 0) {
        offer(found, *last == '-' ? "--help" : "help", "List the commands, or explain one");
        offer(found, *last == '-' ? "--version" : "version", "Print the version");
    }
}

static const char *const kind_names[] = {
    [CANDIDATES_WORDS] = "words",       [CANDIDATES_STEMS] = "stems",
    [CANDIDATES_FILES] = "files",       [CANDIDATES_DIRECTORIES] = "directories",
    [CANDIDATES_PROGRAMS] = "programs",
};

static void answer_words(const Command *const *commands, char **words)
{
    g_auto(Candidates) found = {0};

    candidates_find(&found, commands, words);
    puts(kind_names[found.kind]);
    for (size_t i = 0; found.words && found.words[i]; i++)
        printf("%s\t%s\n", found.words[i], found.labels[i]);
}

/* The words of the start of a line, and the quote that is open at its end, or "". May be NULL. */
static GStrv split_unfinished(const char *line, size_t len, const char **quote)
{
    static const char *const quotes[] = {"", "'", "\""};

    for (size_t i = 0; i < G_N_ELEMENTS(quotes); i++) {
        g_autofree char *closed = g_strdup_printf("%.*s" CURSOR "%s", (int)len, line, quotes[i]);
        g_auto(GStrv) words = NULL;
        int count = 0;

        if (g_shell_parse_argv(closed, &count, &words, NULL) && count > 1 &&
            g_str_has_suffix(words[count - 1], CURSOR)) {
            *strrchr(words[count - 1], *CURSOR) = 0;
            *quote = quotes[i];
            return g_steal_pointer(&words);
        }
    }
    return NULL;
}

/*
 * bash puts this on the line as it is, and a name may be another user's. Within quotes readline
 * adds and drops some of its own, so what would need escaping there is not offered.
 */
static void print_for_bash(const char *text, const char *quote)
{
    if (*quote && strpbrk(text, *quote == '"' ? "\"$`\\!" : "'"))
        return;
    for (; *text; text++) {
        if (!*quote && g_ascii_isprint(*text) && !g_ascii_isalnum(*text) &&
            !strchr("%+,-./:=_", *text))
            putchar('\\');
        putchar(*text);
    }
    putchar('\n');
}

/* bash splits words at = and : too, and neither unquotes them nor filters the answer. */
static void answer_bash(const Command *const *commands, const char *line, const char *end)
{
    const char *quote = "";
    g_auto(GStrv) words = split_unfinished(line, strlen(line), &quote);
    g_auto(GStrv) kept = split_unfinished(line, strlen(line) - strlen(end), &quote);
    g_auto(Candidates) found = {0};

    if (!words || !kept)
        return;

    guint last = g_strv_length(words) - 1;
    size_t kept_len = strlen(kept[g_strv_length(kept) - 1]);

    if (g_str_has_suffix(words[last - 1], ">") || g_str_equal(words[last - 1], "<"))
        found.kind = CANDIDATES_FILES;
    else
        candidates_find(&found, commands, words + 1);
    puts(kind_names[found.kind]);
    for (char **word = found.words; word && *word; word++)
        if (g_str_has_prefix(*word, words[last]) && kept_len <= strlen(*word))
            print_for_bash(*word + kept_len, quote);
}

static void give_up(int signal G_GNUC_UNUSED)
{
    _exit(EXIT_FAILURE);
}

int completion_answer(const Command *const *commands, char **request)
{
    guint count = g_strv_length(request);

    signal(SIGALRM, give_up);
    alarm(TIMEOUT_S);
    if (count == 3 && g_str_equal(request[0], "bash") && g_str_has_suffix(request[1], request[2]))
        answer_bash(commands, request[1], request[2]);
    else if (count > 1 && g_str_equal(request[0], "words"))
        answer_words(commands, request + 1);
    else
        return EXIT_FAILURE;
    alarm(0);
    return EXIT_SUCCESS;
}
