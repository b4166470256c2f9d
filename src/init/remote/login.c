#include "init/remote/login.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include "init/remote/serve.h"
#include "proto/packet.h"
#include "proto/results.h"
#include "rt/clock.h"

#define HELLO "chipq-hello "
#define WANTS_INIT "chipq-wants-init"

/* The user's shell reads this, and sh, csh and fish agree on it. The rest is for sh alone. */
#define COMMAND "exec sh -c 'echo; echo " HELLO "$(uname -sm); exec sh'"

/*
 * It is one command, so that sh has read all of it before the init comes. Another user could have
 * made the root first. A copy is judged by its size, since the connection may break on the way.
 */
#define SCRIPT                                                                                     \
    "is_whole() { [ -x \"$1\" ] && [ $(wc -c <\"$1\") -eq $size ]; }; "                            \
    "(umask 077; mkdir -p \"$root\") && "                                                          \
    "{ [ -O \"$root\" ] && [ ! -h \"$root\" ] || ! echo \"$root belongs to another user\" >&2; "   \
    "} && { is_whole \"$init\" || { echo " WANTS_INIT "; new=$init.$$; "                           \
    "head -c $size >\"$new\" && chmod 700 \"$new\" && "                                            \
    "{ is_whole \"$new\" || ! echo \"no program can be stored or run in $root\" >&2; } && "        \
    "mv -f \"$new\" \"$init\" || ! rm -f \"$new\"; }; } && exec \"$init\" host \"$root\" \"$@\"; " \
    "exit 1\n"

enum {
    TIMEOUT_MS = 60 * 1000,
    /* A start-up file may wait for a line. To sh, an empty one is nothing. */
    NUDGE_MS = 500,
    MAX_CHATTER = 1024 * 1024,
};

static bool complain(const Login *login, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static bool complain(const Login *login, const char *format, ...)
{
    AUTO_BUFFER text = FORMATTED_BUFFER(format);

    dprintf(login->ssh.errors, "\n%s\n", text.data);
    return false;
}

/* Passes over whatever comes before a line that starts with "chipq-", and gives that line. */
static bool await_word(Login *login, bool nudges, Buffer *word)
{
    Buffer *heard = &login->heard;

    for (int64_t deadline_ms = now_ms() + TIMEOUT_MS; now_ms() < deadline_ms;) {
        const char *end = heard->len ? memchr(heard->data, '\n', heard->len) : NULL;

        if (end) {
            word->len = 0;
            buffer_append(word, heard->data, end - heard->data);
            buffer_drop(heard, end + 1 - heard->data);
            if (nudges ? strncmp(word->data, HELLO, strlen(HELLO)) == 0
                       : strcmp(word->data, WANTS_INIT) == 0 || strcmp(word->data, SERVING) == 0)
                return true;
        } else if (heard->len > MAX_CHATTER) {
            buffer_drop(heard, heard->len / 2);
        } else if (poll(&(struct pollfd){login->fd, POLLIN, 0}, 1, NUDGE_MS) > 0) {
            if (buffer_read(heard, login->fd) <= 0)
                return false;
        } else if (nudges) {
            write_fully(login->fd, "\n", 1);
        }
    }
    complain(login, "the login has not come to an end within %d s", TIMEOUT_MS / 1000);
    return false;
}

static bool send_bytes(Login *login, const Buffer *bytes)
{
    Outbox outbox = {.bytes = *bytes};

    while (outbox_size(&outbox) > 0) {
        if (poll(&(struct pollfd){login->fd, POLLOUT, 0}, 1, TIMEOUT_MS) <= 0)
            return complain(login, "the connection has stalled");
        outbox.sent += write_fully(login->fd, bytes->data + outbox.sent, outbox_size(&outbox));
        if (outbox_size(&outbox) > 0 && errno != EAGAIN)
            return false;
    }
    return true;
}

/* The system is as `uname -sm` gives it. */
static bool read_init(const Login *login, const char *own, const char *system, Buffer *init)
{
    const char *machine =
        strncmp(system, "Linux ", strlen("Linux ")) == 0 ? system + strlen("Linux ") : NULL;
    AUTO_BUFFER path = {0};
    struct utsname here = {0};

    if (!machine || (strcmp(machine, "x86_64") != 0 && strcmp(machine, "aarch64") != 0))
        return complain(login, "it is %.64s, and chipq runs on Linux for x86_64 or aarch64",
                        system);
    uname(&here);
    if (strcmp(machine, here.machine) == 0)
        buffer_printf(&path, "%s", own);
    else
        buffer_printf(&path, "%.*s/chipq-init-%s", (int)(strrchr(own, '/') - own), own, machine);
    return buffer_read_path(init, path.data) ||
           complain(login, "it is an %s machine, and needs %s: %s", machine, path.data,
                    strerror(errno));
}

static void add_quoted(Buffer *script, const char *before, const char *word)
{
    buffer_printf(script, "%s'", before);
    for (; *word; word++)
        buffer_printf(script, *word == '\'' ? "'\\%c'" : "%c", *word);
    buffer_printf(script, "'");
}

static Buffer make_script(const LoginRequest *request, const Buffer *init)
{
    Buffer script = {0};

    add_quoted(&script, "root=", request->root);
    buffer_printf(&script, "; init=$root/init-%016" PRIx64 "; size=%zu; set --",
                  hash_add(0, init->data, init->len), init->len);
    for (const char *const *word = request->arguments; *word; word++)
        add_quoted(&script, " ", *word);
    buffer_printf(&script, "; %s", SCRIPT);
    return script;
}

static bool start_ssh(Login *login, const char *const *ssh)
{
    AUTO_STRINGS argv = {0};
    int ends[2] = {-1, -1};

    strings_add_all(&argv, ssh);
    strings_add(&argv, COMMAND);
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);

    AUTO_FD theirs = ends[1];

    login->fd = ends[0];
    fcntl(login->fd, F_SETFL, O_NONBLOCK);

    bool has_started = subprocess_start(&login->ssh, (Spawn){(const char **)argv.items,
                                                             .fds = (int[]){theirs, theirs, -1},
                                                             .dies_with_caller = true});

    return has_started || complain(login, "cannot start %s: %s", ssh[0], strerror(errno));
}

bool login_open(Login *login, const LoginRequest *request)
{
    AUTO_BUFFER word = {0};
    AUTO_BUFFER init = {0};

    *login = (Login){SUBPROCESS_NONE, .fd = -1};
    if (!start_ssh(login, request->ssh) || !await_word(login, true, &word))
        return false;
    /* A banner, or what the start-up files have said, is not why anything fails from here on. */
    if (ftruncate(login->ssh.errors, 0) == 0)
        lseek(login->ssh.errors, 0, SEEK_SET);
    login->stage = LOGIN_CHOOSING_INIT;
    if (!read_init(login, request->init, word.data + strlen(HELLO), &init))
        return false;
    login->stage = LOGIN_ADMITTED;

    AUTO_BUFFER script = make_script(request, &init);

    if (!send_bytes(login, &script) || !await_word(login, false, &word))
        return false;
    if (strcmp(word.data, SERVING) != 0 &&
        !(send_bytes(login, &init) && await_word(login, false, &word)))
        return false;
    login->stage = LOGIN_SERVING;
    return true;
}

/* With its ProxyCommand. */
void login_close(Login *login)
{
    close_fd(&login->fd);
    subprocess_kill(&login->ssh);
    buffer_free(&login->heard);
}
