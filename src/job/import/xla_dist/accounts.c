#include "job/import/xla_dist/accounts.h"

#include <string.h>

enum {
    /* No name or id is longer, and A=$A$A doubles. */
    MAX_VALUE = 256
};

struct Accounts {
    GHashTable *variables; /* those whose values are known */
    GHashTable *users;     /* a name to UID or UID:GID */
    GHashTable *groups;    /* a name to its gid */
};

static GHashTable *table_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

Accounts *accounts_new(char **env)
{
    Accounts *accounts = g_new(Accounts, 1);

    *accounts = (Accounts){table_new(), table_new(), table_new()};
    for (; env && *env; env++) {
        const char *equals = strchr(*env, '=');

        if (equals)
            g_hash_table_insert(accounts->variables, g_strndup(*env, equals - *env),
                                g_strdup(equals + 1));
    }
    return accounts;
}

void accounts_free(Accounts *accounts)
{
    g_hash_table_unref(accounts->variables);
    g_hash_table_unref(accounts->users);
    g_hash_table_unref(accounts->groups);
    g_free(accounts);
}

/* Appends the value of the $NAME or ${NAME} there, and returns what follows it; or NULL. */
static const char *append_variable(const Accounts *accounts, const char *at, GString *result)
{
    bool has_braces = at[1] == '{';
    const char *start = at + 1 + has_braces;
    size_t len = strspn(start, SHELL_NAME_LETTERS);
    g_autofree char *name = g_strndup(start, len);
    const char *value = g_hash_table_lookup(accounts->variables, name);

    if (!value || (has_braces && start[len] != '}'))
        return NULL;
    g_string_append(result, value);
    return start + len + has_braces;
}

/* NULL if the text is, or if it has anything but known variables to expand. */
static char *expand(const Accounts *accounts, const char *text)
{
    g_autoptr(GString) result = g_string_new(NULL);

    while (text && *text && *text != '`' && result->len <= MAX_VALUE) {
        if (*text == '$')
            text = append_variable(accounts, text, result);
        else
            g_string_append_c(result, *text++);
    }
    return text && !*text ? g_strdup(result->str) : NULL;
}

static void observe_assignments(Accounts *accounts, const ShellCommand *command)
{
    for (guint i = 0; i < command->words->len; i++) {
        g_autofree char *name = shell_assigned(shell_word(command, i));
        char *value = name ? expand(accounts, shell_text(command, i) + strlen(name) + 1) : NULL;

        if (value)
            g_hash_table_insert(accounts->variables, g_strdup(name), value);
        else if (name)
            g_hash_table_remove(accounts->variables, name);
    }
}

/* A program's options that take a value. */
typedef struct {
    const char *letters;
    const char *names; /* with | between them */
} Syntax;

static const Syntax useradd_syntax = {"bcdefgGkKpRPsuZ",
                                      "--base-dir|--comment|--home-dir|--expiredate|--inactive|"
                                      "--gid|--groups|--skel|--key|--password|--shell|--uid"};
/* The letters are busybox's, and the names Debian's. */
static const Syntax adduser_syntax = {"hgsGuk",
                                      "--home|--shell|--uid|--gid|--gecos|--comment|--ingroup"};
static const Syntax addgroup_syntax = {"gKpRP", "--gid|--key|--password"};
static const Syntax su_syntax = {"cgGsuw", "--command|--group|--supp-group|--shell|--user|"
                                           "--whitelist-environment|--session-command"};
static const Syntax sudo_syntax = {"CDghpRTUu", "--chdir|--group|--host|--prompt|--user"};

typedef struct {
    const char *word; /* the option as it was typed; NULL for an operand */
    char letter;      /* of a short one that has a value */
    const char *value;
    guint next;
} Argument;

/* As getopt would read `--uid=5`, `--uid 5`, `-u5` or `-mu 5`. */
static Argument read_argument(const ShellCommand *command, guint index, const Syntax *syntax)
{
    const char *word = shell_text(command, index);
    const char *letter = word[0] && word[1] != '-' ? strpbrk(word + 1, syntax->letters) : NULL;

    if (*word != '-')
        return (Argument){.value = word, .next = index + 1};
    if (letter && letter[1])
        return (Argument){word, *letter, letter + 1, index + 1};
    if (letter || shell_is(command, index, syntax->names))
        return (Argument){word, (char)(letter ? *letter : 0), shell_text(command, index + 1),
                          index + 2};
    return (Argument){word, 0, strchr(word, '=') ? strchr(word, '=') + 1 : NULL, index + 1};
}

static const char *find_option(const ShellCommand *command, guint first, guint end,
                               const Syntax *syntax, char letter, const char *name)
{
    for (Argument each = {.next = first}; each.next < end;) {
        each = read_argument(command, each.next, syntax);
        if (each.word && (each.letter == letter || g_str_has_prefix(each.word, name)))
            return each.value;
    }
    return NULL;
}

/* Its index, which is past the last word if there is none. */
static guint find_operand(const ShellCommand *command, guint index, const Syntax *syntax)
{
    while (*shell_text(command, index) == '-')
        index = read_argument(command, index, syntax).next;
    return MIN(index, command->words->len);
}

static bool is_id(const char *text)
{
    return text && g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT32, NULL, NULL);
}

static void observe_group(Accounts *accounts, const ShellCommand *command, guint first)
{
    const Syntax *syntax = &addgroup_syntax;
    g_autofree char *name =
        expand(accounts, shell_text(command, find_operand(command, first, syntax)));
    g_autofree char *gid =
        expand(accounts, find_option(command, first, command->words->len, syntax, 'g', "--gid"));

    if (name && is_id(gid))
        g_hash_table_insert(accounts->groups, g_strdup(name), g_strdup(gid));
}

static const char *find_primary_group(const ShellCommand *command, guint first,
                                      const Syntax *syntax)
{
    guint end = command->words->len;
    const char *named =
        find_option(command, first, end, syntax, syntax == &adduser_syntax ? 'G' : 'g', "--gid");

    return named || syntax != &adduser_syntax
               ? named
               : find_option(command, first, end, syntax, 'G', "--ingroup");
}

static void observe_user(Accounts *accounts, const ShellCommand *command, guint first)
{
    const Syntax *syntax =
        shell_is(command, first - 1, "adduser") ? &adduser_syntax : &useradd_syntax;
    g_autofree char *name =
        expand(accounts, shell_text(command, find_operand(command, first, syntax)));
    g_autofree char *uid =
        expand(accounts, find_option(command, first, command->words->len, syntax, 'u', "--uid"));
    g_autofree char *group = expand(accounts, find_primary_group(command, first, syntax));
    const char *gid = !group || is_id(group) ? group : g_hash_table_lookup(accounts->groups, group);

    if (name && is_id(uid))
        g_hash_table_insert(accounts->users, g_strdup(name),
                            gid && !g_str_equal(gid, uid) ? g_strjoin(":", uid, gid, NULL)
                                                          : g_strdup(uid));
}

void accounts_observe(Accounts *accounts, const ShellCommand *command)
{
    guint program = accounts_skip_sudo(command, shell_program(command));

    if (shell_only_assigns(command))
        observe_assignments(accounts, command);
    else if (shell_is(command, program, "groupadd|addgroup"))
        observe_group(accounts, command, program + 1);
    else if (shell_is(command, program, "useradd|adduser"))
        observe_user(accounts, command, program + 1);
}

bool accounts_is_maker(const ShellCommand *command)
{
    return shell_is(command, accounts_skip_sudo(command, shell_program(command)),
                    "groupadd|addgroup|useradd|adduser");
}

guint accounts_skip_sudo(const ShellCommand *command, guint program)
{
    return shell_is(command, program, "sudo") ? find_operand(command, program + 1, &sudo_syntax)
                                              : program;
}

bool accounts_is_switch(const ShellCommand *command, guint program)
{
    return shell_is(command, program, "su|runuser|sudo|gosu|su-exec");
}

const char *accounts_switch_target(const ShellCommand *command, guint program)
{
    const char *named = NULL;

    /* The last one counts, as in `sudo su trainer`. */
    for (guint next; (next = accounts_skip_sudo(command, program)) > program; program = next)
        named = find_option(command, program + 1, next, &sudo_syntax, 'u', "--user");
    if (accounts_is_switch(command, program)) {
        guint operand = find_operand(command, program + 1, &su_syntax);

        named = find_option(command, program + 1, operand, &su_syntax, 'u', "--user");
        if (!named)
            named = shell_text(command, operand);
    }
    return named && *named ? named + (*named == '#') : "root";
}

char *accounts_user(const Accounts *accounts, const char *target)
{
    g_autofree char *name = expand(accounts, target);
    const char *ids = name ? g_hash_table_lookup(accounts->users, name) : NULL;

    return g_strdup(ids ? ids : name);
}
