#include "rt/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    READ_SIZE = 4096
};

static void *or_abort(void *allocated)
{
    if (!allocated)
        abort();
    return allocated;
}

/* Returns where the next `extra` bytes go. */
static char *reserve(Buffer *buffer, size_t extra)
{
    size_t needed = buffer->len + extra + 1;

    if (needed > buffer->capacity) {
        buffer->capacity = needed * 2;
        buffer->data = or_abort(realloc(buffer->data, buffer->capacity));
    }
    return buffer->data + buffer->len;
}

static ssize_t advance(Buffer *buffer, ssize_t added)
{
    if (added > 0)
        buffer->len += added;
    buffer->data[buffer->len] = '\0';
    return added;
}

void buffer_free(Buffer *buffer)
{
    free(buffer->data);
    *buffer = (Buffer){0};
}

void buffer_append(Buffer *buffer, const void *bytes, size_t len)
{
    memcpy(reserve(buffer, len), bytes, len);
    advance(buffer, (ssize_t)len);
}

Buffer buffer_vformat(const char *format, va_list args)
{
    char *text;
    int len = vasprintf(&text, format, args);

    return (Buffer){or_abort(len < 0 ? NULL : text), len, (size_t)len + 1};
}

void buffer_printf(Buffer *buffer, const char *format, ...)
{
    AUTO_BUFFER text = FORMATTED_BUFFER(format);

    buffer_append(buffer, text.data, text.len);
}

void buffer_drop(Buffer *buffer, size_t len)
{
    if (len == 0)
        return;
    buffer->len -= len;
    memmove(buffer->data, buffer->data + len, buffer->len + 1);
}

bool buffer_take_lines(Buffer *buffer, LineHandler *handler, void *data)
{
    size_t at = 0;
    bool goes_on = true;

    for (const char *end;
         goes_on && at < buffer->len && (end = memchr(buffer->data + at, '\n', buffer->len - at));
         at = end + 1 - buffer->data)
        goes_on = handler(buffer->data + at, end - buffer->data - at, data);
    buffer_drop(buffer, at);
    return goes_on;
}

ssize_t buffer_read_up_to(Buffer *buffer, int fd, size_t size)
{
    return advance(buffer, read(fd, reserve(buffer, size), size));
}

ssize_t buffer_read(Buffer *buffer, int fd)
{
    return buffer_read_up_to(buffer, fd, READ_SIZE);
}

bool buffer_read_file(Buffer *buffer, int fd, off_t offset)
{
    ssize_t got;

    while ((got = advance(buffer, pread(fd, reserve(buffer, READ_SIZE), READ_SIZE, offset))) > 0)
        offset += got;
    return got == 0;
}

bool buffer_read_path(Buffer *buffer, const char *path)
{
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);

    return fd >= 0 && buffer_read_file(buffer, fd, 0);
}

bool buffer_write_path(const Buffer *buffer, const char *path, int flags, mode_t mode)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC | flags, mode);
    bool is_written = fd >= 0 && write_fully(fd, buffer->data, buffer->len) == buffer->len;

    return fd >= 0 && close(fd) == 0 && is_written;
}

int buffer_to_file(const Buffer *buffer)
{
    int fd = memfd_create("chipq", MFD_CLOEXEC);

    if (fd < 0 || pwrite(fd, buffer->data, buffer->len, 0) == (ssize_t)buffer->len)
        return fd;
    close(fd);
    return -1;
}

size_t write_fully(int fd, const void *bytes, size_t len)
{
    size_t done = 0;

    while (done < len) {
        ssize_t wrote = write(fd, (const char *)bytes + done, len - done);

        if (wrote < 0 && errno != EINTR)
            break;
        if (wrote > 0)
            done += wrote;
    }
    return done;
}

void *array_resize(void *items, size_t old_count, size_t new_count, size_t item_size)
{
    char *resized = or_abort(reallocarray(items, new_count, item_size));

    if (new_count > old_count)
        memset(resized + old_count * item_size, 0, (new_count - old_count) * item_size);
    return resized;
}

char *string_copy(const char *text)
{
    return text ? or_abort(strdup(text)) : NULL;
}

void string_replace(char **slot, const char *text)
{
    char *copy = string_copy(text);

    free(*slot);
    *slot = copy;
}

void strings_add(Strings *list, const char *text)
{
    list->items = array_resize(list->items, list->count, list->count + 2, sizeof *list->items);
    list->items[list->count++] = string_copy(text);
}

void strings_add_all(Strings *list, const char *const *items)
{
    for (; items && *items; items++)
        strings_add(list, *items);
}

void strings_extend(Strings *list, const Strings *more)
{
    strings_add_all(list, (const char *const *)more->items);
}

void strings_printf(Strings *list, const char *format, ...)
{
    AUTO_BUFFER text = FORMATTED_BUFFER(format);

    strings_add(list, text.data);
}

Strings strings_split(const char *text, const char *separators)
{
    char *copy = string_copy(text);
    Strings parts = {0};

    for (char *rest = copy, *part; (part = strsep(&rest, separators));)
        strings_add(&parts, part);
    free(copy);
    return parts;
}

Strings strings_glob(const char *format, ...)
{
    AUTO_BUFFER pattern = FORMATTED_BUFFER(format);
    Strings paths = {0};
    glob_t found = {0};

    glob(pattern.data, 0, NULL, &found);
    strings_add_all(&paths, (const char *const *)found.gl_pathv);
    globfree(&found);
    return paths;
}

bool strings_contain(const Strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

void strings_clear(Strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (Strings){0};
}
