#include "base/tail.h"

#include <fcntl.h>
#include <string.h>

enum {
    BLOCK_SIZE = 16 * 1024
};

off_t tail_offset(const char *path, int64_t lines, off_t max_bytes)
{
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    off_t floor = MAX(size - max_bytes, 0);
    char block[BLOCK_SIZE];

    if (lines == 0)
        return size;
    /* The file's last byte belongs to its last line, whether or not it is a newline. */
    for (off_t end = size - 1; end > floor; end -= BLOCK_SIZE) {
        off_t start = MAX(end - BLOCK_SIZE, floor);

        ssize_t len = pread(fd, block, end - start, start);

        for (const char *found; len > 0 && (found = memrchr(block, '\n', len)); len = found - block)
            if (--lines == 0)
                return start + (found - block) + 1;
    }
    return floor;
}

/* Of the first line. A \r at its end has drawn over nothing. */
static size_t redrawn_length(const char *text, size_t len, size_t *line_len)
{
    const char *newline = memchr(text, '\n', len);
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

static char *as_displayed(char *line)
{
    size_t len = strlen(line);

    while (len > 0 && line[len - 1] == '\r')
        line[--len] = '\0';
    return g_strdup(line + redrawn_length(line, len, &len));
}

GStrv tail_lines(const char *path, int lines)
{
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    char block[BLOCK_SIZE];
    ssize_t len = fd < 0 ? 0 : pread(fd, block, sizeof block, tail_offset(path, lines, BLOCK_SIZE));

    if (len > 0 && block[len - 1] == '\n')
        len--;

    g_autofree char *text = g_utf8_make_valid(block, MAX(len, 0));
    GStrv result = g_strsplit(text, "\n", 0);

    for (char **line = result; *line; line++) {
        g_autofree char *raw = *line;

        *line = as_displayed(raw);
    }
    return result;
}
