#include "job/quoting.h"

#include <string.h>

#include "base/text.h"

/* What can be open, each by the character that closes it. $'...' has no such one of its own. */
enum {
    TOP = 0,
    SINGLE = '\'',
    DOUBLE = '"',
    ANSI_C = '$',
    PARENTHESES = ')',
    BACKTICKS = '`',
    COMMENT = '\n',
};

typedef struct {
    const char *start, *end;
    bool expands;
} Document;

struct Quoting {
    const char *script;
    const char *at;
    const char *line_end; /* of the last line that had a << */
    GString *open;        /* the innermost last */
    Document document;    /* the latest here-document */
};

Quoting *quoting_new(const char *script)
{
    return g_memdup2(&(Quoting){script, script, script, g_string_new(NULL), {script, script, 0}},
                     sizeof(Quoting));
}

void quoting_free(Quoting *quoting)
{
    g_string_free(quoting->open, true);
    g_free(quoting);
}

static char innermost(const Quoting *quoting)
{
    return quoting->open->len ? quoting->open->str[quoting->open->len - 1] : TOP;
}

static bool is_in_document(const Quoting *quoting, const char *at)
{
    return at >= quoting->document.start && at < quoting->document.end;
}

static bool is_line(const char *line, const char *word, size_t len)
{
    line += strspn(line, "\t");
    return strncmp(line, word, len) == 0 && (!line[len] || line[len] == '\n');
}

/* The text follows a <<. As in the shell, a document that is not closed goes on to the end. */
static void open_document(Quoting *quoting, const char *text)
{
    const char *word = text + strspn(text, "- \t");
    bool expands = !*word || !strchr("'\"\\", *word);
    size_t len = strcspn(word += !expands, "'\" \t\n;|&<>)");
    bool follows_another = text <= quoting->line_end;

    if (!follows_another)
        quoting->line_end = strchrnul(text, '\n');

    const char *end = follows_another ? quoting->document.end : quoting->line_end;

    while (*end && (end == quoting->line_end || !is_line(end, word, len)))
        end = strchrnul(end, '\n') + (strchr(end, '\n') != NULL);
    quoting->document = (Document){quoting->line_end, end, expands};
}

/* In (( )) a << is a shift. */
static bool is_in_arithmetic(const Quoting *quoting)
{
    return quoting->open->len >= 2 && innermost(quoting) == PARENTHESES &&
           quoting->open->str[quoting->open->len - 2] == PARENTHESES;
}

/* What opens there, where commands stand; or TOP. */
static char opening(const Quoting *quoting, const char *at)
{
    char before = at > quoting->script ? at[-1] : '\n';

    if (*at == '\'')
        return before == '$' ? ANSI_C : SINGLE;
    if (*at == '#')
        return strchr(" \t\n;|&(", before) ? COMMENT : TOP;
    return *at == '"' ? DOUBLE : *at == '`' ? BACKTICKS : *at == '(' ? PARENTHESES : TOP;
}

/* Returns how many characters it has read. */
static size_t step(Quoting *quoting, const char *at)
{
    char inner = innermost(quoting);
    bool is_literal = inner == SINGLE || inner == COMMENT;
    char opened = TOP;

    if (*at == (inner == ANSI_C ? SINGLE : inner))
        g_string_truncate(quoting->open, quoting->open->len - 1);
    else if (*at == '\\' && at[1] && !is_literal)
        return 2;
    else if (inner == DOUBLE)
        opened = *at == '`' ? BACKTICKS : *at == '(' && at[-1] == '$' ? PARENTHESES : TOP;
    else if (is_literal || inner == ANSI_C)
        return 1;
    else if (strncmp(at, "<<<", 3) == 0)
        return 3;
    else if (strncmp(at, "<<", 2) == 0 && !is_in_arithmetic(quoting))
        open_document(quoting, at + 2);
    else
        opened = opening(quoting, at);
    if (opened != TOP)
        g_string_append_c(quoting->open, opened);
    return 1;
}

static char advance(Quoting *quoting, const char *to)
{
    while (quoting->at < to)
        quoting->at += is_in_document(quoting, quoting->at) && innermost(quoting) != COMMENT
                           ? 1
                           : step(quoting, quoting->at);
    return innermost(quoting);
}

static char *escape(const char *value, const char *special)
{
    GString *result = g_string_new(NULL);

    for (; *value; value++) {
        if (strchr(special, *value))
            g_string_append_c(result, '\\');
        g_string_append_c(result, *value);
    }
    return g_string_free(result, false);
}

char *quoting_protect(Quoting *quoting, const char *at, const char *value)
{
    char inner = advance(quoting, at);
    GString *result = NULL;

    if (is_in_document(quoting, at))
        return escape(value, quoting->document.expands ? "\\$`" : "");
    switch (inner) {
    case DOUBLE:
        return escape(value, "\\$`\"");
    case ANSI_C:
        return escape(value, "\\'");
    case COMMENT:
        return g_strescape(value, NULL);
    case SINGLE:
        result = g_string_new(value);
        g_string_replace(result, "'", "'\\''", 0);
        return g_string_free(result, false);
    default:
        return text_quote(value);
    }
}

bool quoting_is_bare(Quoting *quoting, const char *at)
{
    char inner = advance(quoting, at);

    return !is_in_document(quoting, at) &&
           (inner == TOP || inner == PARENTHESES || inner == BACKTICKS);
}
