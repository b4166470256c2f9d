#include "base/csv.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/text.h"

typedef struct {
    const char *at;
    char delimiter;
    int line;
} CsvReader;

char *csv_load(const char *path, Error **err)
{
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(GString) text = g_string_new(NULL);

    for (errno = fd < 0 ? errno : 0; fd >= 0 && text->len <= CSV_MAX_SIZE;)
        if (!text_read_more(fd, text))
            break;
    if (errno) {
        fail_errno(err, "cannot read it");
    } else if (text->len > CSV_MAX_SIZE) {
        fail(err, ERROR_TOO_LARGE, "it is larger than %d MiB", CSV_MAX_SIZE >> 20);
        error_remedy(err, "split it");
    } else if (!g_utf8_validate_len(text->str, text->len, NULL)) {
        fail(err, ERROR_INVALID, "it is not UTF-8 text");
        error_remedy(err, "save it as \"CSV UTF-8\"");
    } else {
        return g_string_free(g_steal_pointer(&text), false);
    }
    return NULL;
}

static bool is_at_line_end(const CsvReader *reader)
{
    return !*reader->at || *reader->at == '\n' || *reader->at == '\r';
}

static void pass_line_end(CsvReader *reader)
{
    reader->at += g_str_has_prefix(reader->at, "\r\n") ? 2 : *reader->at != '\0';
    reader->line++;
}

static void pass_space(CsvReader *reader)
{
    reader->at += strspn(reader->at, reader->delimiter == '\t' ? " " : " \t");
}

static char *read_quoted(CsvReader *reader, Error **err)
{
    g_autoptr(GString) cell = g_string_new(NULL);

    for (reader->at++; *reader->at && (reader->at[0] != '"' || reader->at[1] == '"');) {
        if (is_at_line_end(reader)) {
            g_string_append_c(cell, '\n');
            pass_line_end(reader);
        } else {
            g_string_append_c(cell, *reader->at);
            reader->at += *reader->at == '"' ? 2 : 1;
        }
    }
    if (*reader->at) {
        reader->at++;
        pass_space(reader);
        if (is_at_line_end(reader) || *reader->at == reader->delimiter)
            return g_string_free(g_steal_pointer(&cell), false);
    }
    fail(err, ERROR_INVALID, "a quoted cell does not end with its quote");
    error_remedy(err, "put the whole cell in quotes, and write a quote inside it as \"\"");
    return NULL;
}

static char *read_cell(CsvReader *reader, Error **err)
{
    pass_space(reader);
    if (*reader->at == '"')
        return read_quoted(reader, err);

    const char *start = reader->at;

    while (!is_at_line_end(reader) && *reader->at != reader->delimiter)
        reader->at++;
    return g_strchomp(g_strndup(start, reader->at - start));
}

static GStrv read_row(CsvReader *reader, Error **err)
{
    g_autoptr(GStrvBuilder) cells = g_strv_builder_new();

    for (;; reader->at++) {
        g_autofree char *cell = read_cell(reader, err);

        if (!cell)
            return NULL;
        g_strv_builder_add(cells, cell);
        if (is_at_line_end(reader))
            break;
    }
    pass_line_end(reader);
    return g_strv_builder_end(cells);
}

/* Excel writes the delimiter in a line of its own if it is asked to. */
static CsvReader find_header(const char *text)
{
    CsvReader reader = {text_skip_bom(text), '\0', 1};

    for (; *reader.at; pass_line_end(&reader)) {
        size_t len = strcspn(reader.at, "\r\n");

        if (len == strlen("sep=,") && g_str_has_prefix(reader.at, "sep="))
            reader.delimiter = reader.at[len - 1];
        else if (strspn(reader.at, " \t,;\"") < len && *reader.at != '#')
            break;
        reader.at += len;
    }

    char first = reader.at[strcspn(reader.at, ",;\t\r\n")];

    if (!reader.delimiter)
        reader.delimiter = (char)(first == ';' || first == '\t' ? first : ',');
    return reader;
}

static bool is_empty(char **row)
{
    while (*row && !**row)
        row++;
    return !*row;
}

/* As pandas and R put before each row. */
static bool is_row_number(char **row, guint column)
{
    return column == 0 && !row[0][strspn(row[0], G_CSET_DIGITS)];
}

/* Keeps the cells that have a name above them. */
static GStrv fit_to_header(char **row, char **header, int header_line, Error **err)
{
    g_autoptr(GStrvBuilder) kept = g_strv_builder_new();
    guint cells = g_strv_length(row);
    guint names = g_strv_length(header);

    for (guint i = 0; i < MAX(cells, names); i++) {
        bool is_named = i < names && *header[i];

        if (is_named ? i >= cells : i < cells && *row[i] && !is_row_number(row, i)) {
            fail(err, ERROR_INVALID,
                 is_named ? "it has no cell for %s" : "'%s' has no name above it",
                 is_named ? header[i] : row[i]);
            error_remedy(err,
                         "line %d is taken for the names, so delete it if it is a title; give each "
                         "row a cell for each name, and quote a cell that has a comma",
                         header_line);
            return NULL;
        }
        if (is_named)
            g_strv_builder_add(kept, row[i]);
    }
    return g_strv_builder_end(kept);
}

GPtrArray *csv_parse(const char *text, guint max_rows, GArray *lines, Error **err)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    g_auto(GStrv) header = NULL;
    int header_line = 0;

    for (CsvReader reader = find_header(text); *reader.at;) {
        int line = reader.line;
        g_auto(GStrv) row = read_row(&reader, err);

        if (row && is_empty(row))
            continue;
        if (row && !header) {
            header = g_strdupv(row);
            header_line = line;
        }

        GStrv kept = row ? fit_to_header(row, header, header_line, err) : NULL;

        if (!kept) {
            error_context(err, "line %d", line);
            return NULL;
        }
        g_ptr_array_add(rows, kept);
        if (lines)
            g_array_append_val(lines, line);
        if (rows->len > max_rows + 1) {
            fail(err, ERROR_TOO_LARGE, "it has more than %u rows", max_rows);
            error_remedy(err, "split it");
            return NULL;
        }
    }
    return g_steal_pointer(&rows);
}
