/* HTTP from the daemon, and the events of a job that is followed. */
#include <poll.h>

#include "cli/client/client.h"
#include "cli/client/connection.h"
#include "cli/client/follow.h"
#include "cli/parsers.h"
#include "cli/term/job_text.h"
#include "cli/term/report.h"

static const char *rest;
static size_t rest_size;

/* Everything has arrived, and no pause is worth making. */
STAND_IN(poll);
int fake_poll(struct pollfd *fds, nfds_t count G_GNUC_UNUSED, int timeout_ms G_GNUC_UNUSED)
{
    fds->revents = POLLIN;
    return 1;
}

/* These take the place of cli/client/connection.c and cli/ssh/session.c. */
bool connection_open(SshSession *connection, const ReconnectPolicy *reconnect G_GNUC_UNUSED,
                     Error **err)
{
    g_autoptr(GString) part = fuzz_next_part(&rest, &rest_size);

    if (!part)
        return fail(err, ERROR_SYSTEM, "there is no server");
    connection->fd = fuzz_socket(part->str, part->len);
    return true;
}

bool connection_await_daemon(int interrupt_fd G_GNUC_UNUSED, Error **err G_GNUC_UNUSED)
{
    return true;
}

bool connection_was_dropped(SshSession *connection G_GNUC_UNUSED)
{
    return false;
}

char *connection_describe_log(void)
{
    return g_strdup("its log");
}

void session_clear(SshSession *session)
{
    close_fd(&session->fd);
}

Origin *connection_origin(char *const *mounts G_GNUC_UNUSED, Error **err G_GNUC_UNUSED)
{
    return NULL;
}

void read_reply(const char *input, size_t size)
{
    Error *err = NULL;

    rest = input;
    rest_size = size;

    g_autoptr(json_t) job = client_get_job("1", &err);

    if (fuzz_accepted(job, &err)) {
        print_why(stdout, "", job);
        exit_code_of(job);
    }
}

static void follow_input(const char *input, size_t size, bool mixes_members)
{
    Error *err = NULL;
    g_autoptr(json_t) options = json_pack("{s:b, s:b}", "logs", true, "follow", true);

    rest = input;
    rest_size = size;

    FollowRequest request = {"1", options, stdout, .mixes_members = mixes_members,
                             .interrupt_fd = -1};
    g_autoptr(json_t) job = follow(&request, &err);

    fuzz_accepted(job, &err);
}

void read_stream(const char *input, size_t size)
{
    follow_input(input, size, false);
}

void read_mixed_stream(const char *input, size_t size)
{
    follow_input(input, size, true);
}
