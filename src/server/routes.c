#include "server/routes.h"

#include <string.h>
#include <sys/socket.h>

#include "base/peer.h"
#include "proto/version.h"
#include "server/api/handlers.h"
#include "server/core/state_lock.h"
#include "server/ray/ray.h"

typedef enum {
    AUDIENCE_OWNER, /* or any user of a shared queue */
    AUDIENCE_LOCAL, /* the same, and only through the Unix socket */
    AUDIENCE_ANYBODY,
} Audience;

typedef struct {
    const char *method;
    const char *pattern;
    Handler *handler;
    Audience audience;
    bool is_upload;
} Route;

static const Route routes[] = {
    {"POST", "/v1/jobs", .handler = api_submit},
    {"POST", "/v1/plan", .handler = api_plan},
    {"POST", "/v1/doctor", .handler = api_doctor},
    {"POST", "/v1/tpus/list", .handler = api_list_tpus},
    {"POST", "/v1/tpus/resolve", .handler = api_resolve_tpu},
    {"GET", "/v1/jobs", .handler = api_list},
    {"GET", "/v1/history", .handler = api_history},
    {"GET", "/v1/jobs/*", .handler = api_show},
    {"GET", "/v1/jobs/*/members", .handler = api_members},
    {"POST", "/v1/jobs/*/watch", .handler = api_watch},
    {"POST", "/v1/jobs/*/update", .handler = api_update},
    {"POST", "/v1/jobs/*/exec", .handler = api_exec},
    {"PUT", "/v1/snapshots", api_upload, .is_upload = true},
    {"POST", "/v1/select", .handler = api_select},
    {"POST", "/v1/actions/*", .handler = api_act},
    {"GET", "/v1/events", .handler = api_events},
    {"GET", "/v1/status", .handler = api_status},
    {"POST", "/v1/status", .handler = api_status},
    {"POST", "/v1/drain", .handler = api_drain},
    {"POST", "/v1/undrain", .handler = api_undrain},
    {"GET", "/v1/usage", .handler = api_usage},
    {"GET", "/v1/space", .handler = api_space},
    {"GET", "/v1/server", .handler = api_server},
    {"PUT", "/v1/server/settings", api_settings, .audience = AUDIENCE_LOCAL},
    {"POST", "/v1/server/token", api_token, .audience = AUDIENCE_LOCAL},
    {"POST", "/v1/server/stop", api_stop, .audience = AUDIENCE_LOCAL},

    {"GET", RAY_PREFIX "authentication_mode", ray_authentication, .audience = AUDIENCE_ANYBODY},
    {"GET", RAY_PREFIX "version", .handler = ray_version},
    {"GET", RAY_PREFIX "packages/gcs/*", .handler = ray_find_package},
    {"PUT", RAY_PREFIX "packages/gcs/*", ray_upload_package, .is_upload = true},
    {"POST", RAY_PREFIX "jobs/", .handler = ray_submit},
    {"GET", RAY_PREFIX "jobs/", .handler = ray_list},
    {"GET", RAY_PREFIX "jobs/*", .handler = ray_show},
    {"DELETE", RAY_PREFIX "jobs/*", .handler = ray_delete},
    {"POST", RAY_PREFIX "jobs/*/stop", .handler = ray_stop},
    {"GET", RAY_PREFIX "jobs/*/logs", .handler = ray_logs},
    {"GET", RAY_PREFIX "jobs/*/logs/tail", .handler = ray_tail},

    {"GET", "/metrics", .handler = api_metrics},
    {"GET", "/*", api_page, .audience = AUDIENCE_ANYBODY},
};

/* A '*' stands for one segment of the path, which is then unescaped into *subject. */
static bool matches(const char *pattern, const char *path, char **subject)
{
    size_t fixed = strcspn(pattern, "*");

    if (!pattern[fixed])
        return g_str_equal(pattern, path);
    if (strncmp(pattern, path, fixed) != 0)
        return false;

    const char *end = strchrnul(path + fixed, '/');

    if (!g_str_equal(pattern + fixed + 1, end))
        return false;
    *subject = g_uri_unescape_segment(path + fixed, end, NULL);
    return *subject != NULL;
}

/* Without the version, if it is ours. Only the native routes can follow one. */
static const char *route_path(const HttpRequest *request)
{
    const char *path = request->path;

    return g_str_has_prefix(path, CLI_VERSION "/v1/") ? path + strlen(CLI_VERSION) : path;
}

static const Route *find_route(const HttpRequest *request, char **subject)
{
    for (const Route *route = routes; route < routes + G_N_ELEMENTS(routes); route++)
        if (g_str_equal(route->method, request->method) &&
            matches(route->pattern, route_path(request), subject))
            return route;
    return NULL;
}

static bool is_rays(const HttpRequest *request)
{
    return g_str_has_prefix(request->path, RAY_PREFIX);
}

/* Has the request read as its route needs, and says whom that is for. */
static Audience prepare(HttpRequest *request)
{
    g_autofree char *subject = NULL;
    const Route *route = find_route(request, &subject);

    request->has_text_errors = is_rays(request);
    request->is_upload = route && route->is_upload;
    return route ? route->audience : AUDIENCE_OWNER;
}

bool routes_screen_socket(HttpRequest *request, void *data, Error **err)
{
    const Home *home = ((ApiState *)data)->services.server->home;
    struct ucred peer = peer_credentials(request_socket(request));

    prepare(request);
    request->user = peer.uid;
    /* Only the members of its group can reach the socket of a shared queue. */
    if (peer.uid != geteuid() && (!home->shared_dir || peer.uid == (uid_t)-1)) {
        fail(err, ERROR_FORBIDDEN, "this queue belongs to uid %u, and serves nobody else",
             geteuid());
        return error_remedy(err, "set CHIPQ_HOME to a directory of your own");
    }
    if (g_str_has_prefix(route_path(request), CLI_VERSION_PREFIX))
        return fail(err, ERROR_VERSION_MISMATCH,
                    "the request is for another version of the server");
    if (!is_rays(request))
        return true;
    fail(err, ERROR_NOT_FOUND, "Ray's API is served only on the port");
    return error_remedy(err, "open that with `chipq server start --listen 127.0.0.1:8265`");
}

/* The page that asks for a token must be open. On loopback, a stranger is shown nothing. */
bool routes_screen_port(HttpRequest *request, void *data, Error **err)
{
    const Access *access = port_access(((ApiState *)data)->port);
    Audience audience = prepare(request);

    request->user = (uid_t)-1;
    if (!access_check_site(access, request, err) ||
        ((audience != AUDIENCE_ANYBODY || access->is_loopback) &&
         !access_check_user(access, request, err)))
        return false;
    /* Its jobs would start in the environment of whoever opened the port. */
    if (access->server->home->shared_dir && is_rays(request)) {
        fail(err, ERROR_NOT_FOUND, "a shared queue does not serve Ray's API");
        return error_remedy(err, "use `chipq submit`, or set CHIPQ_HOME for a queue of your own");
    }
    if (audience != AUDIENCE_LOCAL)
        return true;
    fail(err, ERROR_FORBIDDEN, "the server's settings cannot be reached through its port");
    return error_remedy(err, "use chipq on its machine");
}

void routes_handle(HttpRequest *request, void *api)
{
    Server *server = ((ApiState *)api)->services.server;
    g_autofree char *subject = NULL;
    const Route *route = find_route(request, &subject);
    g_autoptr(Error) error = NULL;

    state_lock_check(server->lock);
    if (route) {
        call_answer(&(Call){server, api, request, route->handler, .subject = subject});
        return;
    }
    fail(&error, ERROR_NO_ROUTE, "this server has no route %s %s", request->method, request->path);
    if (is_rays(request))
        error_remedy(&error, "it is chipq, which has Ray's Jobs API and no cluster behind that");
    else
        error_remedy(&error, "check the method and the path against the routes in api.md");
    request_fail(request, error);
}
