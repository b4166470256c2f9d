#include "base/channel.h"

#include <string.h>
#include <sys/socket.h>

#include "base/spawn.h"

/* Each message is one byte with a batch of descriptors. The document's own comes last. */
enum {
    MORE_FOLLOWS = '+',
    COMPLETE = '.',
    BATCH_SIZE = 250, /* the kernel takes 253 */
};

typedef struct {
    char mark;
    struct iovec data;
    struct msghdr header;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(BATCH_SIZE * sizeof(int))];
} Message;

static void message_init(Message *message, size_t fd_count)
{
    memset(message, 0, sizeof *message);
    message->data = (struct iovec){&message->mark, 1};
    message->header = (struct msghdr){.msg_iov = &message->data,
                                      .msg_iovlen = 1,
                                      .msg_control = message->control,
                                      .msg_controllen = CMSG_SPACE(fd_count * sizeof(int))};
}

GArray *fd_list_new(void)
{
    GArray *list = g_array_new(false, false, sizeof(int));

    g_array_set_clear_func(list, (GDestroyNotify)close_fd);
    return list;
}

static bool send_batch(int socket_fd, char mark, const int *fds, size_t count, Error **err)
{
    Message message;

    message_init(&message, count);
    message.mark = mark;

    struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);

    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(count * sizeof(int));
    memcpy(CMSG_DATA(rights), fds, count * sizeof(int));
    return sendmsg(socket_fd, &message.header, MSG_NOSIGNAL | MSG_DONTWAIT) == 1 ||
           fail_errno(err, "cannot reach the worker");
}

bool channel_send(int socket_fd, const json_t *document, const GArray *fds, Error **err)
{
    g_autofree char *text = json_format(document);
    AUTO_FD file = memory_file(text, strlen(text), err);

    if (file < 0)
        return false;
    for (guint sent = 0; fds && sent < fds->len; sent += BATCH_SIZE)
        if (!send_batch(socket_fd, MORE_FOLLOWS, &g_array_index(fds, int, sent),
                        MIN(fds->len - sent, BATCH_SIZE), err))
            return false;
    return send_batch(socket_fd, COMPLETE, &file, 1, err);
}

json_t *channel_receive(int socket_fd, GArray *fds, Error **err)
{
    Message message;

    do {
        message_init(&message, BATCH_SIZE);
        if (recvmsg(socket_fd, &message.header, MSG_CMSG_CLOEXEC) != 1)
            return NULL;

        struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);

        if (!rights || message.header.msg_flags & MSG_CTRUNC) {
            fail(err, ERROR_SYSTEM, "cannot receive open files: too many are open");
            return NULL;
        }
        g_array_append_vals(fds, CMSG_DATA(rights), (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    } while (message.mark != COMPLETE);

    int file = g_array_index(fds, int, fds->len - 1);
    size_t size = lseek(file, 0, SEEK_END);
    g_autofree char *text = g_malloc(size + 1);
    ssize_t got = pread(file, text, size, 0);

    g_array_remove_index(fds, fds->len - 1);
    return json_parse(text, MAX(got, 0), err);
}
