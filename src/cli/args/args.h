/* What a command is, and how its arguments are read. */
#pragma once

#include "job/fields.h"
#include "job/file/defaults.h"

typedef struct {
    const char *name;       /* with its dashes */
    char letter;            /* or 0 */
    const char *value_name; /* or NULL; cli/args/completion.c knows some of these by name */
    const char *help;       /* or NULL for one that is only put up with */
} CliOption;

typedef struct {
    const char *purpose;
    const char *line; /* for a shell */
} Example;

#define EXAMPLES(...) ((const Example[]){__VA_ARGS__, {0}})

/* clang-format off */
#define OPTION_JSON {"--json", 0, NULL, "Print JSON"}
/* clang-format on */

extern const CliOption json_only[];

typedef struct Args Args;

typedef struct {
    const char *name;     /* one word or two */
    const char *operands; /* as in help, with "..." for any number more */
    const char *summary;
    const char *details;      /* a paragraph, or NULL */
    const Example *examples;  /* at least one */
    const char *const *forms; /* its lines of usage, if it reads its own words */
    const char *job_states;   /* those of the jobs that are worth completing; NULL for all */
    int min_operands;
    const CliOption *options; /* ends with a row that has no name */
    bool describes_job;       /* it also takes a job's fields */
    bool changes_job;         /* with that: they go over a job that exists, so there is no file */
    bool shows_notes;         /* of the job's file; it also leaves an --env-file unread */
    bool reads_own_words;     /* all that follows its name is an operand, even --help */
    bool needs_its_host;      /* with CHIPQ_HOST, all of it is run there */
    int command_at;           /* from this operand on, counted from 1, nothing is an option; or 0 */
    /* Whether this call is about a job that .chipq.yaml bears on. NULL if every call is. */
    bool (*takes_defaults)(const Args *args);
    /* Returns the exit code, which is ignored if there is an error. */
    int (*run)(const Args *args, Error **err);
} Command;

/* An option of a command, whichever table it comes from. */
typedef struct {
    CliOption option;
    const char *group;
    const Field *field; /* of the job, if it sets one */
} OptionInfo;

/* All of them, in the order of help, and then one that has no group. */
GArray *command_options(const Command *command);
/* The one of them that has that name or letter, or NULL. */
const OptionInfo *options_find(const GArray *infos, const char *name);
/* "chipq why [OPTIONS] JOB" */
char *command_usage(const Command *command);
int command_max_operands(const Command *command);

/* Finds one in a list that ends with NULL, and moves *words, which has one, past its name. */
const Command *commands_find(const Command *const *commands, char ***words, Error **err);
/* Whether the word begins names of two words, as "server" does. */
bool commands_have_group(const Command *const *commands, const char *word);

bool word_is_option(const char *word);

struct Args {
    const Command *command;
    GHashTable *given; /* by option name: a GStrv of its values */
    GStrv operands;
    char **words;       /* borrowed: all that was typed, from the command's name on */
    Spec *spec;         /* for a command that describes a job; the operands are not in it */
    json_t *flags;      /* the job's fields that were given, as job/flags.h describes */
    GStrv notes;        /* about the job's file, or NULL */
    Defaults *defaults; /* of its project, or NULL */
    bool wants_help;
};

bool args_parse(Args *args, const Command *command, char **words, Error **err);
void args_clear(Args *args);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Args, args_clear)

bool args_has(const Args *args, const char *option);
/* NULL if the option was not given. */
const char *const *args_values(const Args *args, const char *option);
/* Of an option that takes one value, the last counts. NULL if it was not given. */
const char *args_last(const Args *args, const char *option);
/* As JSON with --json, or else through the function. A result is NULL after an error. */
void args_print(const Args *args, const json_t *result, void (*print)(const json_t *result));
/* Ends a command so, with the reply or one member of it. Consumes the reply. */
int args_print_reply(const Args *args, json_t *reply, const char *member,
                     void (*print)(const json_t *result));
/* Reads the option's last value, and leaves *value alone if it has none. */
bool args_integer(const Args *args, const char *option, int64_t min, int64_t max, int64_t *value,
                  Error **err);
