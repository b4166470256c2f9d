#include "job/env_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "job/fields.h"
#include "job/flags.h"

#define NAME_LETTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"
#define AS_TYPED "to keep it as typed, put the value in single quotes"

enum {
    MAX_ASSIGNMENTS = 1024
};

typedef struct {
    const char *at;
    const char *path;
    int line;
    int first_line; /* of the assignment that is being read */
    int noted_line;
    size_t total; /* of the values so far */
    char **outer;
    GStrv *variables;
    GStrv *notes;
    Error **err;
} DotenvReader;

static bool refuse(const DotenvReader *reader, const char *fault, const char *remedy)
{
    fail(reader->err, ERROR_INVALID, "%s:%d: %s", reader->path, reader->first_line, fault);
    return error_remedy(reader->err, "%s", remedy);
}

static void note(DotenvReader *reader, const char *text)
{
    if (reader->noted_line == reader->first_line)
        return;

    g_autofree char *line = g_strdup_printf("%s:%d: %s", reader->path, reader->first_line, text);

    strv_append(reader->notes, line);
    reader->noted_line = reader->first_line;
}

static bool is_line_end(const char *at)
{
    return !*at || *at == '\n' || *at == '\r';
}

static void pass_line_end(DotenvReader *reader)
{
    reader->at += g_str_has_prefix(reader->at, "\r\n") ? 2 : *reader->at != '\0';
    reader->line++;
}

/* Also the no-break spaces of text that was pasted from a page. */
static const char *skip_space(const char *at)
{
    while (!is_line_end(at) && g_unichar_isspace(g_utf8_get_char(at)))
        at = g_utf8_next_char(at);
    return at;
}

static size_t name_length(const char *at)
{
    return g_ascii_isdigit(*at) ? 0 : strspn(at, NAME_LETTERS);
}

static const char *look_up(const DotenvReader *reader, const char *at)
{
    g_autofree char *name = g_strndup(at, name_length(at));
    const char *own = g_environ_getenv(*reader->variables, name);

    return own ? own : g_environ_getenv(reader->outer, name);
}

/* ${NAME}, ${NAME:-DEFAULT} or ${NAME-DEFAULT}. */
static bool expand(DotenvReader *reader, GString *value, char quote)
{
    const char *name = reader->at + strlen("${");
    const char *rest = name + name_length(name);
    const char *end = rest + strcspn(rest, quote ? "{}\r\n\"" : "{}\r\n");
    const char *fallback = *rest == '-' ? rest + 1 : g_str_has_prefix(rest, ":-") ? rest + 2 : NULL;
    const char *found = look_up(reader, name);

    if (rest == name || *end != '}' || (!fallback && rest != end))
        return refuse(reader, "a ${ starts neither ${NAME} nor ${NAME:-DEFAULT}", AS_TYPED);
    if (fallback && (!found || (!*found && *rest == ':')))
        g_string_append_len(value, fallback, end - fallback);
    else if (found)
        g_string_append(value, found);
    else
        note(reader, "a ${NAME} there is not set, and becomes empty; " AS_TYPED);
    reader->at = end + 1;
    return true;
}

/* What a backslash and that letter stand for; or 0, if they stay as typed. */
static char unescape(char letter, char quote)
{
    static const char letters[] = "\\'\"$abfnrtv";
    static const char meanings[] = "\\'\"$\a\b\f\n\r\t\v";
    size_t known = quote == '"' ? sizeof letters - 1 : quote ? 2 : 0;
    const char *found = memchr(letters, letter, known);

    return (char)(found ? meanings[found - letters] : '\0');
}

/* One character, escape or expansion. The quote is 0 outside quotes. */
static bool read_piece(DotenvReader *reader, GString *value, char quote)
{
    const char *at = reader->at;
    bool is_dollar = *at == '$' && quote != '\'';

    if (is_dollar && at[1] == '{') {
        if (!expand(reader, value, quote))
            return false;
    } else if (is_line_end(at)) {
        g_string_append_c(value, '\n');
        pass_line_end(reader);
    } else if (*at == '\\' && unescape(at[1], quote)) {
        g_string_append_c(value, unescape(at[1], quote));
        reader->at += 2;
    } else {
        /* python-dotenv and `docker run` leave it, but a shell and Compose would not. */
        if (is_dollar && reader->noted_line != reader->first_line &&
            (at[1] == '(' || look_up(reader, at + 1)))
            note(reader, "$NAME and $(COMMAND) stay as typed; write ${NAME} for a variable's "
                         "value, or put the value in single quotes");
        reader->at = g_utf8_next_char(at);
        g_string_append_len(value, at, reader->at - at);
    }
    return value->len <= SPEC_MAX_STRING - SPEC_MAX_NAME - 1 ||
           refuse(reader, "the value is longer than Linux allows a variable, which is 128 KiB",
                  "put it in a file, and give the job that file's path");
}

static bool read_quoted(DotenvReader *reader, GString *value)
{
    char quote = *reader->at++;

    while (*reader->at && *reader->at != quote)
        if (!read_piece(reader, value, quote))
            return false;

    const char *rest = *reader->at ? skip_space(reader->at + 1) : NULL;

    if (!rest || !(is_line_end(rest) || *rest == '#'))
        return refuse(reader, "a value starts with a quote, and does not end with it",
                      "put the whole value in quotes, and a backslash before such a quote in it");
    reader->at = rest;
    return true;
}

/* It ends before the space that a comment or the line's end follows. */
static bool read_bare(DotenvReader *reader, GString *value)
{
    while (!is_line_end(reader->at)) {
        const char *next = skip_space(reader->at);

        if (next > reader->at && (is_line_end(next) || *next == '#'))
            break;
        g_string_append_len(value, reader->at, next - reader->at);
        reader->at = next;
        if (!read_piece(reader, value, '\0'))
            return false;
    }
    return true;
}

static bool read_value(DotenvReader *reader, GString *value)
{
    const char *start = skip_space(reader->at);

    if (*start == '#' && start > reader->at)
        return true;
    reader->at = start;
    if (text_starts_with_any(start, (const char *[]){"\u201c", "\u201d", "\u2018", "\u2019", NULL}))
        return refuse(reader, "a value starts with a curly quote, as word processors type them",
                      "write \" or ' in its place");
    return *start == '"' || *start == '\'' ? read_quoted(reader, value) : read_bare(reader, value);
}

static bool read_assignment(DotenvReader *reader)
{
    const char *start = reader->at;

    if (g_str_has_prefix(start, "export") &&
        name_length(skip_space(start + strlen("export"))) > 0 &&
        name_length(start) == strlen("export"))
        start = skip_space(start + strlen("export"));

    g_autofree char *name = g_strndup(start, name_length(start));
    const char *rest = skip_space(start + strlen(name));
    bool is_alone = is_line_end(rest) || *rest == '#';
    g_autoptr(GString) value = g_string_new(is_alone ? look_up(reader, name) : NULL);

    if (!*name || strlen(name) > SPEC_MAX_NAME || (!is_alone && *rest != '='))
        return refuse(reader, "this line is not NAME=VALUE",
                      "use letters, digits and _ in a name, put quotes around a value of several "
                      "lines, and start a comment with #");
    /* As with docker, a name alone passes on the caller's variable. */
    if (is_alone && !look_up(reader, name)) {
        note(reader, "this name has no = and is not set here, so it is left out");
        return true;
    }
    if (!is_alone) {
        reader->at = rest + 1;
        if (!read_value(reader, value))
            return false;
    }
    if ((reader->total += value->len) > ENV_FILE_MAX_SIZE)
        return refuse(reader, "the values up to here take more than 1 MiB",
                      "put long ones in files, and give the job those files' paths");
    *reader->variables = g_environ_setenv(*reader->variables, name, value->str, true);
    return true;
}

bool env_file_parse(const GString *text, const char *path, char **outer, GStrv *variables,
                    GStrv *notes, Error **err)
{
    DotenvReader reader = {text->str, path, 1, .outer = outer, variables, notes, err};

    if (!g_utf8_validate_len(text->str, text->len, NULL)) {
        fail(err, ERROR_INVALID, "%s is not UTF-8 text", path);
        return error_remedy(err, "save it as UTF-8");
    }
    for (int count = 0; *reader.at; pass_line_end(&reader)) {
        /* Files that have been joined have a mark each. */
        reader.at = skip_space(text_skip_bom(reader.at));
        reader.first_line = reader.line;
        if (!is_line_end(reader.at) && *reader.at != '#') {
            if (++count > MAX_ASSIGNMENTS)
                return refuse(&reader, "the file has more than 1024 variables",
                              "check that it is the right file");
            if (!read_assignment(&reader))
                return false;
        }
        reader.at += strcspn(reader.at, "\r\n");
    }
    return true;
}

static GString *load(const char *path, Error **err)
{
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(GString) text = g_string_new(NULL);

    for (errno = fd < 0 ? errno : 0; fd >= 0 && text->len <= ENV_FILE_MAX_SIZE;)
        if (!text_read_more(fd, text))
            break;
    if (errno) {
        fail_errno(err, "cannot read the variables in %s", path);
        error_remedy(err, "check the path; --unset env_file leaves out one that a file names");
    } else if (text->len > ENV_FILE_MAX_SIZE) {
        fail(err, ERROR_TOO_LARGE, "%s is larger than 1 MiB", path);
        error_remedy(err, "check that it is the right file");
    } else {
        return g_steal_pointer(&text);
    }
    return NULL;
}

static bool add_secret(Spec *spec, const json_t *flags, const char *entry, Error **err)
{
    g_autofree char *name = g_strndup(entry, strcspn(entry, "="));
    const Field *secret = field_find("secret", NULL);

    if (flags_set_variable(flags, name) ||
        (!json_has(flags, "env_file") && list_has_named(spec->env, name)))
        return true;
    list_remove_named(spec->env, name);
    list_remove_named(spec->secrets, name);
    strv_append(&spec->secret_values, entry);
    if (secret->type->parse(secret, spec, name, NULL))
        return true;
    fail(err, ERROR_TOO_LARGE, "the job would have more than %d secrets", (int)secret->max);
    return error_remedy(err, "give --env-file fewer variables");
}

bool spec_import_env_files(Spec *spec, const json_t *flags, GStrv *notes, Error **err)
{
    g_auto(GStrv) paths = g_steal_pointer(&spec->env_files);
    g_auto(GStrv) variables = NULL;

    for (char **given = paths; given && *given; given++) {
        g_autofree char *path = g_str_has_prefix(*given, "~/")
                                    ? g_build_filename(g_get_home_dir(), *given + 1, NULL)
                                    : g_strdup(*given);
        g_autoptr(GString) text = load(path, err);
        g_autofree char *real = realpath(path, NULL);

        if (!text || !env_file_parse(text, path, environ, &variables, notes, err))
            return false;
        if (real)
            strv_append(&spec->secret_files, real);
    }
    for (char **entry = variables; entry && *entry; entry++)
        if (!add_secret(spec, flags, *entry, err))
            return false;
    return true;
}
