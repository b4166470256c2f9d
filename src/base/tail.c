#include "base/tail.h"

#include <fcntl.h>
#include <string.h>

#include "base/text.h"

#define CURSOR_UP "\033[A"

enum {
    BLOCK_SIZE = 16 * 1024,
    UP_LEN = sizeof CURSOR_UP - 1,
};

/*
 * tqdm draws a bar below another with a newline, the bar and "cursor up". The next newline only
 * returns to that row, and so ends no line. `start` is how far back the text can be read.
 */
static bool ends_line(const char *start, const char *newline)
{
    return newline - start < UP_LEN || memcmp(newline - UP_LEN, CURSOR_UP, UP_LEN) != 0;
}

const char *tail_find_last_end(const char *text, size_t len)
{
    const char *found;

    while ((found = memrchr(text, '\n', len)) && !ends_line(text, found))
        len = found - text;
    return found;
}

static const char *find_first_end(const char *text, size_t len)
{
    const char *found = memchr(text, '\n', len);

    while (found && !ends_line(text, found))
        found = memchr(found + 1, '\n', text + len - found - 1);
    return found;
}

off_t tail_offset(const char *path, int64_t lines, off_t max_bytes)
{
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    off_t floor = MAX(size - max_bytes, 0);
    char block[UP_LEN + BLOCK_SIZE];

    if (lines == 0)
        return size;
    /* The file's last byte belongs to its last line, whether or not it is a newline. */
    for (off_t end = size - 1; end > floor; end -= BLOCK_SIZE) {
        off_t start = MAX(end - BLOCK_SIZE, floor);
        off_t overlap = MIN(start, UP_LEN);
        ssize_t len = pread(fd, block, end - start + overlap, start - overlap);

        for (const char *found;
             len > 0 && (found = tail_find_last_end(block, len)) && found >= block + overlap;
             len = found - block)
            if (--lines == 0)
                return start - overlap + (found - block) + 1;
    }
    return floor;
}

/* Of the first line. A \r at its end has drawn over nothing. */
static size_t redrawn_length(const char *text, size_t len, size_t *line_len)
{
    const char *newline = find_first_end(text, len);
    size_t end = newline ? (size_t)(newline - text) : len;

    *line_len = end + (newline != NULL);
    while (end > 0 && text[end - 1] == '\r')
        end--;

    const char *last = memrchr(text, '\r', end);

    return last ? (size_t)(last + 1 - text) : 0;
}

size_t tail_skip_redrawn(const char *text, size_t len, size_t *shown)
{
    size_t end = 0;
    size_t skipped = redrawn_length(text, len, &end);

    for (size_t line_len = 0; end < len && redrawn_length(text + end, len - end, &line_len) == 0;)
        end += line_len;
    *shown = end - skipped;
    return skipped;
}

static char *as_displayed(const char *line, size_t len)
{
    while (len > 0 && line[len - 1] == '\r')
        len--;

    size_t skipped = redrawn_length(line, len, &(size_t){0});

    return g_strndup(line + skipped, len - skipped);
}

GStrv tail_lines(const char *path, int lines)
{
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    char block[BLOCK_SIZE];
    ssize_t len = fd < 0 ? 0 : pread(fd, block, sizeof block, tail_offset(path, lines, BLOCK_SIZE));

    if (len > 0 && block[len - 1] == '\n')
        len--;

    g_autofree char *text = g_utf8_make_valid(block, MAX(len, 0));
    GStrv result = g_new0(char *, 1);

    for (const char *at = *text ? text : NULL; at;) {
        const char *end = find_first_end(at, strlen(at));
        g_autofree char *line = as_displayed(at, end ? (size_t)(end - at) : strlen(at));

        strv_append(&result, line);
        at = end ? end + 1 : NULL;
    }
    return result;
}
