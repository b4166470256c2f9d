#include "engine/backends/ssh/call.h"

#include <errno.h>
#include <glib-unix.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "engine/backends/ssh/link.h"
#include "proto/outcome.h"
#include "rt/complaint.h"

enum {
    /* Of those that are read at once, before other calls have their turn. */
    MAX_CHUNKS = 16,
};

struct SshCall {
    SshCall **slot;
    SshRequest request;
    Node *node;
    int fd;
    guint reader; /* for a call that could not begin, the source that says so */
    guint writer;
    guint feeder;
    int feed_fd; /* -1 unless there is more to be read from one */

    Buffer heard;
    Buffer output;
    Buffer errors;
    Outbox outbox;
    Outbox input; /* for which the host has no room yet */
    bool ends_input;
    size_t untaken; /* of the input */
    size_t untold;  /* of the output that has been taken */

    SshEnding ending;
    Error *error;
    bool is_over;
};

static void call_clear(void *data)
{
    SshCall *call = data;

    close_fd(&call->fd);
    node_free(call->node);
    buffer_free(&call->heard);
    buffer_free(&call->output);
    buffer_free(&call->errors);
    outbox_clear(&call->outbox);
    outbox_clear(&call->input);
    g_clear_pointer(&call->error, error_free);
}

/* Whoever makes a callback holds a reference, since that may cancel the call. */
static void call_release(SshCall *call)
{
    g_rc_box_release_full(call, call_clear);
}

void ssh_call_cancel(SshCall **slot)
{
    SshCall *call = g_steal_pointer(slot);

    if (!call)
        return;
    call->slot = NULL;
    g_clear_handle_id(&call->reader, g_source_remove);
    g_clear_handle_id(&call->writer, g_source_remove);
    g_clear_handle_id(&call->feeder, g_source_remove);
    call_release(call);
}

static gboolean finish(void *data)
{
    SshCall *call = data;
    SshRequest request = call->request;
    g_autoptr(Error) error = g_steal_pointer(&call->error);

    if (request.ending)
        *request.ending = call->ending;
    ssh_call_cancel(call->slot);
    request.on_end(error, request.data);
    return G_SOURCE_REMOVE;
}

static void flush(SshCall *call);

static gboolean on_writable(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *call)
{
    flush(call);
    return G_SOURCE_CONTINUE;
}

static gboolean on_fed(int fd, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    SshCall *call = data;
    ssize_t got = buffer_read_up_to(&call->input.bytes, fd, PACKET_READ_SIZE);

    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        call->feed_fd = -1;
        call->ends_input = true;
    }
    flush(call);
    return G_SOURCE_CONTINUE;
}

static void watch_if(bool is_wanted, guint *source, int fd, GIOCondition events,
                     GUnixFDSourceFunc callback, SshCall *call)
{
    if (!is_wanted)
        g_clear_handle_id(source, g_source_remove);
    else if (!*source)
        *source = g_unix_fd_add(fd, events, callback, call);
}

static void flush(SshCall *call)
{
    Outbox *input = &call->input;

    if (call->fd < 0)
        return;
    while (outbox_size(input) > 0 && call->untaken < PACKET_WINDOW) {
        size_t size = MIN(outbox_size(input), PACKET_READ_SIZE);

        packet_add(&call->outbox,
                   &(Packet){PACKET_INPUT, 0, input->bytes.data + input->sent, size});
        input->sent += size;
        call->untaken += size;
    }
    if (outbox_size(input) == 0) {
        input->bytes.len = input->sent = 0;
        if (call->ends_input)
            packet_add(&call->outbox, &(Packet){.kind = PACKET_INPUT});
        call->ends_input = false;
    }
    outbox_flush(&call->outbox, call->fd);
    watch_if(outbox_size(&call->outbox) > 0, &call->writer, call->fd, G_IO_OUT, on_writable, call);
    watch_if(call->feed_fd >= 0 && outbox_size(input) == 0, &call->feeder, call->feed_fd,
             G_IO_IN | G_IO_HUP, on_fed, call);
}

static void take_exit(SshCall *call, int code)
{
    const char *complaint = call->errors.len ? text_last_line(call->errors.data) : "";

    call->ending.code = code;
    if (code == 0)
        return;
    if (*complaint)
        fail(&call->error, ERROR_SYSTEM, "on %s: %s", call->node->name, complaint);
    else
        fail(&call->error, ERROR_SYSTEM, "on %s, chipq-init has ended with code %d",
             call->node->name, code);
    error_remedy(&call->error, "see whether that host has run out of memory or of space; the "
                               "pool's scratch_dir names another disk");
}

static void take_packet(const Packet *packet, void *data)
{
    SshCall *call = data;
    g_autofree char *said = NULL;

    if (call->is_over)
        return;
    call->is_over = packet->kind == PACKET_EXIT || packet->kind == PACKET_LOST;
    if (packet->kind == PACKET_OUTPUT || packet->kind == PACKET_ERRORS)
        call->untold += packet->size;
    switch (packet->kind) {
    case PACKET_SENT:
        call->ending.was_sent = true;
        break;
    case PACKET_OUTPUT:
        buffer_append(&call->output, packet->data, packet->size);
        break;
    case PACKET_ERRORS:
        if (call->request.passes_errors)
            write_fully(STDERR_FILENO, packet->data, packet->size);
        else if (call->errors.len < COMPLAINT_WINDOW)
            buffer_append(&call->errors, packet->data, packet->size);
        break;
    case PACKET_TAKEN:
        call->untaken -= MIN(packet_number(packet), call->untaken);
        break;
    case PACKET_EXIT:
        take_exit(call, (int)packet_number(packet));
        break;
    case PACKET_LOST:
        said = g_strndup(packet->data, packet->size);
        link_explain(call->node, packet->call, said, &call->error);
        break;
    default:
        break;
    }
}

static void hear(SshCall *call)
{
    for (int i = 0; i < MAX_CHUNKS && !call->is_over; i++) {
        ssize_t got = buffer_read_up_to(&call->heard, call->fd, PACKET_READ_SIZE);

        if (got < 0 && errno == EAGAIN)
            return;
        if (got <= 0 || !packets_take(&call->heard, take_packet, call))
            take_packet(&(Packet){PACKET_LOST, LOGIN_SERVING, "", 0}, call);
    }
}

static gboolean on_readable(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *data)
{
    SshCall *call = g_rc_box_acquire(data);
    size_t known = call->output.len;

    hear(call);
    if (call->output.len > known && call->request.on_output)
        call->request.on_output(&call->output, call->request.data);
    else if (!call->request.on_output)
        call->output.len = 0;
    if (call->untold >= PACKET_WINDOW / 4) {
        packet_add_number(&call->outbox, PACKET_TAKEN, 0, call->untold);
        call->untold = 0;
    }
    if (call->slot && call->is_over)
        finish(call);
    else if (call->slot)
        flush(call);
    call_release(call);
    return G_SOURCE_CONTINUE;
}

static bool add_opening(SshCall *call, const SshRequest *request)
{
    AUTO_BUFFER words = {0};

    buffer_printf(&words, "%s%c", request->program ? request->program : "", '\0');
    for (const char *const *word = request->words; *word; word++)
        buffer_append(&words, *word, strlen(*word) + 1);
    if (words.len > PACKET_MAX_DATA) {
        fail(&call->error, ERROR_TOO_LARGE, "the command is too long for %s", call->node->name);
        return error_remedy(&call->error, "put it in a script");
    }
    if (request->terminal)
        packet_add(&call->outbox,
                   &(Packet){PACKET_RESIZE, 0, request->terminal, sizeof *request->terminal});
    packet_add(&call->outbox, &(Packet){PACKET_OPEN, 0, words.data, words.len});
    return true;
}

void ssh_call_start(const Task *task, SshCall **slot, const SshRequest *request)
{
    SshCall *call = *slot = g_rc_box_new(SshCall);

    *call = (SshCall){slot,     *request,      node_new(request->node->name, request->node->ssh),
                      .fd = -1, .feed_fd = -1, .ending.code = NO_CODE};
    if (add_opening(call, request))
        call->fd = link_connect(task, call->node, !request->shares_only, &call->error);
    call->reader = call->fd < 0 ? g_idle_add(finish, call)
                                : g_unix_fd_add(call->fd, G_IO_IN | G_IO_HUP, on_readable, call);
    flush(call);
}

void ssh_call_write(SshCall *call, const Buffer *bytes)
{
    if (bytes->len > 0)
        buffer_append(&call->input.bytes, bytes->data, bytes->len);
    flush(call);
}

void ssh_call_end_input(SshCall *call)
{
    call->ends_input = true;
    flush(call);
}

void ssh_call_feed(SshCall *call, int fd)
{
    call->feed_fd = fd;
    flush(call);
}

void ssh_call_resize(SshCall *call, const struct winsize *size)
{
    packet_add(&call->outbox, &(Packet){PACKET_RESIZE, 0, size, sizeof *size});
    flush(call);
}

typedef struct {
    Buffer *output;
    Error *error;
    bool is_late;
} WholeCall;

static void keep_output(Buffer *output, void *data)
{
    buffer_append(((WholeCall *)data)->output, output->data, output->len);
    output->len = 0;
}

static void keep_error(const Error *error, void *data)
{
    ((WholeCall *)data)->error = error ? error_copy(error) : NULL;
}

static gboolean on_late(void *data)
{
    ((WholeCall *)data)->is_late = true;
    return G_SOURCE_CONTINUE;
}

bool ssh_call_run(const Task *task, const Node *node, const char *const *words, const Buffer *input,
                  int timeout_ms, Buffer *output, Error **err)
{
    WholeCall whole = {.output = output};
    guint timer = g_timeout_add(timeout_ms, on_late, &whole);
    g_autofree char *time = format_duration(timeout_ms);
    SshCall *call = NULL;

    ssh_call_start(task, &call,
                   &(SshRequest){node, words, keep_output, keep_error, .data = &whole});
    if (input)
        ssh_call_write(call, input);
    ssh_call_end_input(call);
    while (call && !whole.is_late)
        g_main_context_iteration(NULL, true);
    g_source_remove(timer);
    if (call) {
        g_autofree char *said = g_strconcat("it has not answered within ", time, NULL);

        link_explain(node, LOGIN_SERVING, said, &whole.error);
    }
    ssh_call_cancel(&call);

    g_autoptr(Error) error = whole.error;

    if (err)
        *err = g_steal_pointer(&error);
    return !whole.error;
}
