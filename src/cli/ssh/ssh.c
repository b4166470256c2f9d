#include "cli/ssh/ssh.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/home.h"
#include "base/spawn.h"
#include "base/ssh.h"
#include "base/text.h"
#include "base/tool.h"
#include "base/units.h"
#include "cli/term/report.h"
#include "rt/buffer.h"

#define SCHEME "ssh://"
/* ssh would take a leading dash for an option, and puts these words into a ProxyCommand. */
#define PATTERN                                                        \
    "^" SCHEME "(?:(?<user>\\w[\\w.@+\\\\-]*)@)?"                      \
    "(?|(?<host>\\w[\\w.+-]*)|\\[(?<host>[[:xdigit:]:][\\w:.%-]*)\\])" \
    "(?::(?<port>\\d+))?(?:/(?<path>.*))?$"
/* Within single quotes, these are all that sh, csh and fish disagree about. */
#define UNQUOTABLE "'\\!\n"

enum {
    /* An address holds 107 bytes, and ssh binds under a name that is 17 longer. */
    MAX_CONTROL_PATH = 90,
    DIGEST_LENGTH = 16,
};

static struct {
    char *user;    /* or NULL */
    char *host;    /* a name, an address, or an alias of ssh's */
    char *port;    /* or NULL */
    char *program; /* chipq there, as a word for any shell */
} remote;

static struct {
    bool is_decided;
    Home *home;
    char *host; /* NULL unless the command is forwarded */
} forwarding;

bool remote_is_named(void)
{
    return getenv_nonempty("CHIPQ_HOST") != NULL;
}

void remote_refuse_forwarding(void)
{
    forwarding.is_decided = true;
}

bool remote_is_set(void)
{
    g_autoptr(Error) ignored = NULL;

    if (remote_is_named())
        return true;
    if (!forwarding.is_decided && !g_getenv(FORWARDED_VARIABLE) &&
        (forwarding.home = home_open(&ignored)))
        forwarding.host = home_find_other_host(forwarding.home);
    forwarding.is_decided = true;
    return forwarding.host != NULL;
}

bool remote_shares_directory(void)
{
    return remote_is_set() && forwarding.host && home_shares_path(forwarding.home, ".");
}

static char *fetch(const GMatchInfo *match, const char *name)
{
    g_autofree char *text = g_match_info_fetch_named(match, name);

    return text && *text ? g_steal_pointer(&text) : NULL;
}

/* As for git, /~/ leads to the home directory. */
static char *quote_program(const char *path)
{
    if (!path)
        return g_strdup("chipq");

    bool is_in_home = g_str_has_prefix(path, "~/");
    g_autofree char *rest = text_quote(path + (is_in_home ? strlen("~/") : 0));

    return g_strconcat(is_in_home ? "~/" : "/", rest, NULL);
}

static bool refuse_form(const char *address, Error **err)
{
    fail(err, ERROR_INVALID, "CHIPQ_HOST: '%s' is not the address of a machine", address);
    return error_remedy(err, "write " SCHEME "HOST, or in full " SCHEME
                             "USER@HOST:PORT/PATH/TO/chipq; to use this machine, unset it");
}

static bool parse_address(const char *address, Error **err)
{
    g_autoptr(GRegex) form = g_regex_new(PATTERN, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    if (!g_regex_match(form, address, 0, &match))
        return refuse_form(address, err);

    g_autofree char *port = fetch(match, "port");
    g_autofree char *path = fetch(match, "path");

    if (port && !parse_integer(port, 1, G_MAXUINT16, &(int64_t){0}, NULL))
        return refuse_form(address, err);
    if (path && strpbrk(path, UNQUOTABLE)) {
        fail(err, ERROR_INVALID, "CHIPQ_HOST: not every shell can be given the path /%s", path);
        return error_remedy(err, "name a link to chipq that has no quote, backslash or ! in it");
    }
    remote.user = fetch(match, "user");
    remote.host = fetch(match, "host");
    remote.port = g_steal_pointer(&port);
    remote.program = quote_program(path);
    return true;
}

/* A login by ssh may have other variables than this one, and must find the same queue. */
static char *quote_forwarded_program(void)
{
    static const char *const names[] = {"XDG_STATE_HOME", "XDG_CONFIG_HOME"};
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    AUTO_STRINGS words = {0};

    strings_add_all(&words, WORDS("env", FORWARDED_VARIABLE "=1"));
    strings_printf(&words, "CHIPQ_HOME=%s",
                   getenv_nonempty("CHIPQ_HOME") ? forwarding.home->state_dir : "");
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        strings_printf(&words, "%s=%s", names[i], g_getenv(names[i]) ? g_getenv(names[i]) : "");
    strings_add(&words, self ? self : "chipq");
    return text_quote_all((const char **)words.items);
}

/* Puts the error into the words of one who has not set CHIPQ_HOST. Returns false. */
static bool explain_forwarding(Error **err)
{
    error_context(err, "the queue in %s belongs to the host %s, and this is %s",
                  forwarding.home->state_dir, forwarding.host, g_get_host_name());
    return error_remedy(err,
                        "log in there, or give its address as in CHIPQ_HOST=ssh://%s, or set "
                        "CHIPQ_HOME to have a queue here too; if that host is gone or renamed: "
                        "chipq server start --take-from %s",
                        forwarding.host, forwarding.host);
}

bool remote_check(Error **err)
{
    if (remote.host)
        return true;
    if (!forwarding.host)
        return parse_address(g_getenv("CHIPQ_HOST"), err);

    g_autofree char *address = g_strconcat(SCHEME, forwarding.host, NULL);

    if (!parse_address(address, err))
        return explain_forwarding(err);
    g_free(remote.program);
    remote.program = quote_forwarded_program();
    return true;
}

const char *remote_name(void)
{
    return remote.host;
}

/* A line of `ssh -G` that will not do, and the option to give instead. Others stay the user's. */
static const char *const corrections[][2] = {
    {"controlmaster false", "ControlMaster=auto"},
    {"controlmaster true", "ControlMaster=auto"},
    /* Without it, the first command would carry all others, and take them along when it ends. */
    {"controlpersist no", "ControlPersist=10m"},
    {"serveraliveinterval 0", "ServerAliveInterval=10"},
    {"connecttimeout none", "ConnectTimeout=15"},
    {"clearallforwardings no", "ClearAllForwardings=yes"},
    {"permitlocalcommand yes", "PermitLocalCommand=no"},
    {"forkafterauthentication yes", "ForkAfterAuthentication=no"},
    {"sessiontype none", "SessionType=default"},
    {"stdinnull yes", "StdinNull=no"},
};

static struct {
    Home *home;
    GStrv settings; /* the lines of `ssh -G` */
    char *name;     /* of our files for this connection */
    char *control_path;
} ssh;

static void add_destination(Strings *argv)
{
    if (remote.user)
        strings_add_all(argv, WORDS("-l", remote.user));
    if (remote.port)
        strings_add_all(argv, WORDS("-p", remote.port));
    strings_add(argv, remote.host);
}

static void add_control_path(Strings *argv)
{
    g_autoptr(GString) path = g_string_new(ssh.control_path);

    g_string_replace(path, "%", "%%", 0);
    strings_add_all(argv, WORDS("-S", path->str));
}

/* If ssh cannot read its configuration, it says so again when it is asked to connect. */
static char *read_settings(void)
{
    AUTO_STRINGS argv = {0};

    strings_add_all(&argv, WORDS("ssh", "-G"));
    add_destination(&argv);

    GString *text =
        tool_run(&(Tool){.argv = (const char **)argv.items, .stays_attached = true}, NULL);

    return text ? g_string_free(text, false) : g_strdup("");
}

/* Aliases that differ in anything, such as a jump host, may be different machines. */
static char *name_connection(const char *settings)
{
    g_autofree char *all = g_strjoin("\n", g_get_host_name(), ssh.home->state_dir, settings, NULL);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, all, -1);

    return g_strdup_printf("ssh-%.*s", DIGEST_LENGTH, digest);
}

/* Whoever could put a socket there would get all that is sent. */
static bool make_private(const char *directory)
{
    struct stat status;

    mkdir(directory, 0700);
    return lstat(directory, &status) == 0 && S_ISDIR(status.st_mode) &&
           status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH));
}

/* Short enough for a socket, and for a little to be added. A shared home may hold no sockets. */
static char *choose_private_path(Error **err)
{
    g_autofree char *in_tmp = g_strdup_printf("/tmp/chipq-%u", geteuid());
    const char *const places[] = {forwarding.host ? NULL : ssh.home->state_dir,
                                  g_getenv("XDG_RUNTIME_DIR"), in_tmp};

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = places[i] ? g_build_filename(places[i], ssh.name, NULL) : NULL;

        if (path && *path == '/' && strlen(path) <= MAX_CONTROL_PATH && !strstr(path, "${") &&
            make_private(places[i]))
            return g_steal_pointer(&path);
    }
    fail(err, ERROR_FORBIDDEN, "ssh needs a short, private path for its socket, and %s is not ours",
         in_tmp);
    error_remedy(err, "set XDG_RUNTIME_DIR to such a directory");
    return NULL;
}

static char *choose_control_path(Error **err)
{
    for (char **line = ssh.settings; *line; line++)
        if (g_str_has_prefix(*line, "controlpath "))
            return g_strdup(*line + strlen("controlpath "));
    return choose_private_path(err);
}

bool ssh_prepare(Error **err)
{
    if (ssh.control_path)
        return true;
    if (!remote_check(err) || (!ssh.home && !(ssh.home = home_open(err))))
        return false;

    g_autofree char *program = g_find_program_in_path("ssh");

    if (!program) {
        fail(err, ERROR_SYSTEM, "%sthere is no ssh on the PATH",
             forwarding.host ? "" : "CHIPQ_HOST is set, and ");
        return forwarding.host ? explain_forwarding(err)
                               : error_remedy(err, "install OpenSSH's client");
    }
    if (!ssh.settings) {
        g_autofree char *settings = read_settings();

        ssh.settings = g_strsplit(settings, "\n", 0);
        ssh.name = name_connection(settings);
    }
    ssh.control_path = choose_control_path(err);
    return ssh.control_path != NULL;
}

int ssh_lock_login(void)
{
    g_autofree char *name = g_strconcat(ssh.name, ".lock", NULL);
    int lock = !forwarding.host && access(ssh.control_path, F_OK) < 0
                   ? home_lock(ssh.home, name, NULL)
                   : -1;

    if (lock >= 0 && access(ssh.control_path, F_OK) == 0)
        close_fd(&lock);
    return lock;
}

pid_t ssh_start(const char *operand, bool with_terminal, const int *fds, Error **err)
{
    AUTO_STRINGS argv = {0};
    g_autofree char *command = g_strjoin(" ", remote.program, "server stdio", operand, NULL);

    /* With a terminal, it would say at the end that the connection is closed. */
    strings_add_all(&argv, WORDS("ssh", with_terminal ? "-qtt" : "-T", "-x", "-e", "none", "-o",
                                 "RemoteCommand=none"));
    for (size_t i = 0; i < G_N_ELEMENTS(corrections); i++)
        if (g_strv_contains((const char **)ssh.settings, corrections[i][0]))
            strings_add_all(&argv, WORDS("-o", corrections[i][1]));
    add_control_path(&argv);
    add_destination(&argv);
    strings_add(&argv, command);
    return spawn(&(Spawn){.argv = (const char **)argv.items,
                          .fds = fds,
                          .fd_count = 3,
                          .keep_session = true,
                          .dies_with_caller = operand != NULL},
                 err);
}

int ssh_wait(pid_t pid)
{
    int status = 0;

    return waitpid(pid, &status, 0) == pid && WIFEXITED(status) ? WEXITSTATUS(status) : SSH_FAILED;
}

/* Login scripts write before it, and fish draws a picture of the command after it. */
static char *shell_complaint(const char *said)
{
    g_auto(GStrv) lines = g_strsplit(said, "\n", 0);

    for (char **line = lines; *line; line++)
        if (strstr(*line, "chipq"))
            return g_strdup(*line);
    return ssh_last_words(said, "it ended without answering");
}

static bool explain_connection(const char *said, Error **err)
{
    AUTO_STRINGS argv = {0};
    g_autofree char *line = ssh_last_words(said, "the connection was closed");
    ErrorCode kind = ssh_was_refused(said) ? ERROR_FORBIDDEN : ERROR_BUSY;

    add_destination(&argv);

    g_autofree char *destination = text_quote_all((const char **)argv.items);

    fail(err, kind, "cannot %s %s: %s", kind == ERROR_BUSY ? "reach" : "log in to", remote.host,
         line);
    return error_remedy(err, "see that `ssh %s` works; to use this machine, unset CHIPQ_HOST",
                        destination);
}

bool ssh_explain(int code, const char *said, Error **err)
{
    g_autofree char *line = shell_complaint(said);

    if (code == SSH_FAILED)
        explain_connection(said, err);
    else
        fail(err, ERROR_SYSTEM, "cannot run %s on %s: %s",
             forwarding.host ? "chipq" : remote.program, remote.host, line);
    if (forwarding.host)
        return explain_forwarding(err);
    return code != SSH_FAILED &&
           error_remedy(err,
                        "install chipq there; if it is not on the PATH that ssh gives a command, "
                        "add its path to CHIPQ_HOST, as in ssh://%s/~/.local/bin/chipq",
                        remote.host);
}

char *ssh_forwarded_socket(const char *address, Error **err)
{
    g_autofree char *path = choose_private_path(err);

    return path ? g_strdup_printf("%s.%08x", path, g_str_hash(address)) : NULL;
}

/* Without the configuration, whose own forwardings would be asked for too, and may be taken. */
bool ssh_forward(const char *socket, const char *address, Error **err)
{
    AUTO_STRINGS argv = {0};
    g_autofree char *ends = g_strdup_printf("[%s]:%s", socket, address);

    strings_add_all(&argv, WORDS("ssh", "-F", "/dev/null", "-O", "forward", "-L", ends));
    add_control_path(&argv);
    add_destination(&argv);
    return tool_succeeds(&(Tool){.argv = (const char **)argv.items, .stays_attached = true}, err);
}
