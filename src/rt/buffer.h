/* Growable bytes for code that may use libc only. Running out of memory aborts, as in GLib. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "rt/fd.h"

/* Zero-initialise before use. Once anything is appended, data[len] is a NUL. */
typedef struct {
    char *data;
    size_t len;
    size_t capacity;
} Buffer;

#define AUTO_BUFFER __attribute__((cleanup(buffer_free))) Buffer

/* In a function whose last named parameter is the format: a new buffer with the text. */
#define FORMATTED_BUFFER(format)                         \
    ({                                                   \
        va_list args;                                    \
        va_start(args, format);                          \
        Buffer formatted = buffer_vformat(format, args); \
        va_end(args);                                    \
        formatted;                                       \
    })

Buffer buffer_vformat(const char *format, va_list args) __attribute__((format(printf, 1, 0)));
void buffer_free(Buffer *buffer);
void buffer_append(Buffer *buffer, const void *bytes, size_t len);
void buffer_printf(Buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Removes the first len bytes. */
void buffer_drop(Buffer *buffer, size_t len);
/* Gets a line without its newline or a NUL. Returns whether to go on. */
typedef bool LineHandler(const char *line, size_t len, void *data);
/* Hands over and removes each whole line. Returns false if the handler has. */
bool buffer_take_lines(Buffer *buffer, LineHandler *handler, void *data);

/* Appends the result of one read(), and returns what read() did. */
ssize_t buffer_read(Buffer *buffer, int fd);
ssize_t buffer_read_up_to(Buffer *buffer, int fd, size_t size);
/* Appends the file's content from offset on, leaving its position alone. Sets errno on failure. */
bool buffer_read_file(Buffer *buffer, int fd, off_t offset);
bool buffer_read_path(Buffer *buffer, const char *path);
/* With those further flags of open(). It closes the file, which is what makes NFS store it. */
bool buffer_write_path(const Buffer *buffer, const char *path, int flags, mode_t mode);
/* A file in memory with its content, positioned at its start; or -1 with errno set. */
int buffer_to_file(const Buffer *buffer);

/* Returns how much was written. If that is less than len, errno says why. */
size_t write_fully(int fd, const void *bytes, size_t len);

/* Resizes an array from old_count to new_count items, zeroing the new ones. */
void *array_resize(void *items, size_t old_count, size_t new_count, size_t item_size);
/* strdup() that cannot fail and passes NULL through. */
char *string_copy(const char *text);
/* Frees *slot, and puts such a copy there. */
void string_replace(char **slot, const char *text);

/* A list of strings that ends with NULL once it has any. */
typedef struct {
    char **items;
    size_t count;
} Strings;

#define AUTO_STRINGS __attribute__((cleanup(strings_clear))) Strings

void strings_add(Strings *list, const char *text);
/* Those up to a NULL. The array may be NULL. */
void strings_add_all(Strings *list, const char *const *items);
void strings_extend(Strings *list, const Strings *more);
void strings_printf(Strings *list, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The parts between any of those characters, empty ones too. The text may be NULL. */
Strings strings_split(const char *text, const char *separators);
/* The paths that match a shell's pattern, sorted. */
Strings strings_glob(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool strings_contain(const Strings *list, const char *text);
void strings_clear(Strings *list);
