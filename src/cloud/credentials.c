#include "cloud/credentials.h"

#include <fcntl.h>
#include <gnutls/abstract.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cloud/gcloud.h"
#include "cloud/http.h"
#include "cloud/vm.h"
#include "job/tpu_name.h"

#define TOKEN_URL "https://oauth2.googleapis.com/token"
#define FILE_VARIABLE "GOOGLE_APPLICATION_CREDENTIALS"

enum {
    LIFETIME_S = 3600,
    /* A token has to outlast the run that starts with it. */
    MARGIN_S = 60,
    MAX_FILE = 1024 * 1024,
    /* gcloud does not say how long its token lasts. One that ends sooner is renewed on a 401. */
    GCLOUD_LIFETIME_S = 300,
};

G_DEFINE_AUTO_CLEANUP_FREE_FUNC(gnutls_privkey_t, gnutls_privkey_deinit, NULL)

static int64_t now_s(void)
{
    return g_get_real_time() / G_USEC_PER_SEC;
}

static void append_base64url(GString *text, const void *bytes, size_t len)
{
    g_autofree char *encoded = g_base64_encode(bytes, len);

    g_strdelimit(encoded, "+", '-');
    g_strdelimit(encoded, "/", '_');
    g_string_append_printf(text, "%s%.*s", text->len ? "." : "", (int)strcspn(encoded, "="),
                           encoded);
}

/* Consumes the value. */
static void append_json(GString *text, json_t *value)
{
    g_autoptr(json_t) owned = value;
    g_autofree char *formatted = json_format(owned);

    append_base64url(text, formatted, strlen(formatted));
}

static bool append_signature(GString *text, const char *pem)
{
    const gnutls_datum_t source = {(unsigned char *)pem, strlen(pem)};
    const gnutls_datum_t data = {(unsigned char *)text->str, text->len};
    gnutls_datum_t signature = {0};
    g_auto(gnutls_privkey_t) key = NULL;

    if (gnutls_privkey_init(&key) < 0 ||
        gnutls_privkey_import_x509_raw(key, &source, GNUTLS_X509_FMT_PEM, NULL, 0) < 0 ||
        gnutls_privkey_sign_data2(key, GNUTLS_SIGN_RSA_SHA256, 0, &data, &signature) < 0)
        return false;
    append_base64url(text, signature.data, signature.size);
    gnutls_free(signature.data);
    return true;
}

static bool require(const json_t *file, const char *member, Error **err)
{
    return json_get_string(file, member) || fail(err, ERROR_INVALID, "it has no %s", member);
}

static bool fill_assertion(GString *form, const json_t *file, Error **err)
{
    if (!require(file, "client_email", err) || !require(file, "private_key", err))
        return false;

    g_autoptr(GString) jwt = g_string_new(NULL);
    json_int_t now = now_s();

    append_json(jwt, json_pack("{s:s, s:s, s:s*}", "alg", "RS256", "typ", "JWT", "kid",
                               json_get_string(file, "private_key_id")));
    append_json(jwt, json_pack("{s:s, s:s, s:s, s:I, s:I}", "iss",
                               json_get_string(file, "client_email"), "scope", PLATFORM_SCOPE,
                               "aud", TOKEN_URL, "iat", now, "exp", now + LIFETIME_S));
    if (!append_signature(jwt, json_get_string(file, "private_key")))
        return fail(err, ERROR_INVALID, "its private_key is not an RSA key in PEM form");
    form_add(form, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
    form_add(form, "assertion", jwt->str);
    return true;
}

static bool fill_refresh(GString *form, const json_t *file, Error **err)
{
    static const char *const members[] = {"refresh_token", "client_id", "client_secret"};

    form_add(form, "grant_type", "refresh_token");
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++) {
        if (!require(file, members[i], err))
            return false;
        form_add(form, members[i], json_get_string(file, members[i]));
    }
    return true;
}

static char *service_url(const json_t *file)
{
    const char *own = json_get_string(file, "token_uri");
    char *url = own ? g_strdup(own) : gcloud_property("auth", "token_host");

    return url ? url : g_strdup(TOKEN_URL);
}

/* A grant is {access_token, expires_in}. Returns its token, if that can stand in a header. */
static const char *token_of(const json_t *grant)
{
    const char *token = json_get_string(grant, "access_token");

    return token && text_matches("^[!-~]{1,16384}$", token) ? token : NULL;
}

static bool check_grant(const NetResponse *reply, Error **err)
{
    const char *code = json_get_string(reply->json, "error");
    const char *description = json_get_string(reply->json, "error_description");

    if (reply->status == 200 && token_of(reply->json))
        return true;
    if (reply_is_transient(reply) || !code)
        return fail(err, reply_is_transient(reply) ? ERROR_BUSY : ERROR_SYSTEM,
                    "the token service answered HTTP %d, without a token", reply->status);
    return fail(err, ERROR_FORBIDDEN, "the token service answered %s: %s", code,
                description ? description : "it gave no reason");
}

/* Returns a grant for a file of the type authorized_user or service_account. */
static json_t *token_exchange(CloudContext *cloud, const json_t *file, Error **err)
{
    bool is_key = g_str_equal(json_get_string(file, "type"), "service_account");
    g_autoptr(GString) form = g_string_new(NULL);
    g_autofree char *url = service_url(file);

    if (!(is_key ? fill_assertion : fill_refresh)(form, file, err))
        return NULL;

    g_autoptr(NetResponse) reply =
        http_send(cloud, &(NetRequest){.url = url, .body = form->str, .len = form->len}, err);

    if (!reply)
        error_context(err, "cannot reach %s", url);
    return reply && check_grant(reply, err) ? json_incref(reply->json) : NULL;
}

static char *cache_path(const CloudContext *cloud, const char *key)
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, key, -1);

    return g_strdup_printf("%s/token-%.32s", cloud->cache_dir, digest);
}

/* The key says where a token came from, and may hold secrets. NULL unless one has time left. */
static char *token_recall(const CloudContext *cloud, const char *key)
{
    if (!cloud->cache_dir)
        return NULL;

    g_autofree char *path = cache_path(cloud, key);
    AUTO_FD fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    struct stat file;

    if (fd < 0 || fstat(fd, &file) < 0 || file.st_uid != geteuid())
        return NULL;

    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(json_t) kept = json_read_rest(fd, text);

    return json_get_int(kept, "expires_at") > now_s() + MARGIN_S ? g_strdup(token_of(kept)) : NULL;
}

/* A token that cannot be kept for the next run is only fetched again. */
static void token_keep(const CloudContext *cloud, const char *key, const json_t *grant)
{
    if (!cloud->cache_dir || g_mkdir_with_parents(cloud->cache_dir, 0700) < 0)
        return;

    json_int_t expiry = now_s() + MIN(json_get_int(grant, "expires_in"), LIFETIME_S);
    g_autoptr(json_t) kept =
        json_pack("{s:s, s:I}", "access_token", token_of(grant), "expires_at", expiry);
    g_autofree char *text = json_format(kept);
    g_autofree char *path = cache_path(cloud, key);

    g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL);
}

/* Gets a new grant from one source. The details are the source's own. */
typedef json_t *TokenFetch(CloudContext *cloud, const json_t *details, Error **err);

static bool obtain(CloudContext *cloud, const char *key, bool afresh, TokenFetch *fetch,
                   const json_t *details, Error **err)
{
    if (!afresh && (cloud->credentials.token = token_recall(cloud, key)))
        return true;

    g_autoptr(json_t) grant = fetch(cloud, details, err);

    if (!grant)
        return false;
    if (!token_of(grant))
        return fail(err, ERROR_SYSTEM, "what it gave is not a token");
    token_keep(cloud, key, grant);
    cloud->credentials.token = g_strdup(token_of(grant));
    return true;
}

bool credentials_advise(const CloudContext *cloud, Error **err)
{
    switch (cloud->credentials.source) {
    case SOURCE_FILE:
        if (getenv_nonempty(FILE_VARIABLE))
            return error_remedy(err, "point " FILE_VARIABLE " at a current key, or unset it; and "
                                     "check this machine's clock");
        return error_remedy(err, "run `gcloud auth application-default login`");
    case SOURCE_METADATA:
        return error_remedy(err, "see whether the account was disabled or deleted, with `gcloud "
                                 "iam service-accounts list`; or run `gcloud auth "
                                 "application-default login`");
    default:
        return error_remedy(err, "run `gcloud auth login`");
    }
}

/* Makes a failure of the cause, which becomes the evidence. */
static bool unusable(CloudContext *cloud, const Error *cause, Error **err)
{
    fail(err, cause->code, "cannot get a token from %s", cloud->credentials.origin);
    if (cause->remedy)
        error_remedy(err, "%s", cause->remedy);
    else if (cause->code == ERROR_BUSY)
        error_remedy(err, "check the network and https_proxy, and try again");
    else
        credentials_advise(cloud, err);
    return blame(cloud, STEP_CREDENTIALS, cause->message);
}

/* With a file for details, it is the application default's token. */
static json_t *fetch_from_gcloud(CloudContext *cloud, const json_t *file, Error **err)
{
    g_autofree char *token = gcloud_token(cloud, file != NULL, err);

    return token ? json_pack("{s:o, s:i}", "access_token", json_bytes(token), "expires_in",
                             GCLOUD_LIFETIME_S)
                 : NULL;
}

static json_t *fetch_for_file(CloudContext *cloud, const json_t *file, Error **err)
{
    const char *type = json_get_string(file, "type");

    if (g_str_equal(type, "authorized_user") || g_str_equal(type, "service_account"))
        return token_exchange(cloud, file, err);
    if (gcloud_is_installed())
        return fetch_from_gcloud(cloud, file, err);
    fail(err, ERROR_INVALID, "credentials of the type %s need gcloud, which is not on PATH", type);
    error_remedy(err, "install gcloud, or use a service account's key");
    return NULL;
}

static json_t *read_file(const char *path, Error **err)
{
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    g_autoptr(GString) text = g_string_new(NULL);

    if (fd < 0) {
        fail_errno(err, "cannot open it");
        return NULL;
    }
    while (text->len <= MAX_FILE && text_read_more(fd, text))
        continue;

    /* The parser's own complaint would quote the file. */
    const char *start = text_skip_bom(text->str);
    g_autoptr(json_t) file = text->len <= MAX_FILE ? json_parse(start, strlen(start), NULL) : NULL;

    if (file && json_get_string(file, "type"))
        return g_steal_pointer(&file);
    fail(err, ERROR_INVALID, "it is not a JSON file of credentials, with a type");
    return NULL;
}

static bool use_file(CloudContext *cloud, const char *path, bool afresh, Error **err)
{
    Credentials *credentials = &cloud->credentials;
    g_autoptr(Error) cause = NULL;
    g_autoptr(json_t) file = read_file(path, &cause);
    const char *email = json_get_string(file, "client_email");
    const char *account = email ? email : json_get_string(file, "account");
    const char *quota_project = json_get_string(file, "quota_project_id");
    g_autofree char *key = file ? json_format(file) : NULL;

    credentials->source = SOURCE_FILE;
    credentials->origin = abridged(path, 200);
    credentials->account = account && *account ? g_strdup(account) : NULL;
    if (quota_project && check_project(quota_project, NULL))
        credentials->quota_project = g_strdup(quota_project);
    return (file && obtain(cloud, key, afresh, fetch_for_file, file, &cause)) ||
           unusable(cloud, cause, err);
}

static json_t *fetch_from_vm(CloudContext *cloud, G_GNUC_UNUSED const json_t *account, Error **err)
{
    json_t *grant = vm_object(cloud, ACCOUNT_KEY "token");

    if (!grant)
        fail(err, ERROR_FORBIDDEN, "the metadata server answers 404 for " ACCOUNT_KEY "token");
    return grant;
}

static bool use_vm(CloudContext *cloud, const json_t *account, bool afresh, Error **err)
{
    g_autofree char *described = json_format(account);
    g_autofree char *key = g_strconcat(cloud->metadata_host, described, NULL);
    g_autoptr(Error) cause = NULL;

    cloud->credentials = (Credentials){.source = SOURCE_METADATA,
                                       .origin = g_strdup("this VM's service account"),
                                       .account = g_strdup(json_get_string(account, "email"))};
    return obtain(cloud, key, afresh, fetch_from_vm, account, &cause) ||
           (vm_check_server(cloud, err) && unusable(cloud, cause, err));
}

static bool lack_all(CloudContext *cloud, const char *evidence, Error **err)
{
    credentials_clear(&cloud->credentials);
    if (cloud->metadata_host)
        return vm_check_server(cloud, err) && vm_lacks_account(cloud, err);
    fail(err, ERROR_FORBIDDEN, "there are no credentials for Google Cloud on this machine");
    error_remedy(err, "run `gcloud auth application-default login`, or point " FILE_VARIABLE
                      " at a service account's key");
    return blame(cloud, STEP_CREDENTIALS, evidence);
}

/* Without a login in its configuration, a gcloud that fails is as good as none. */
static bool use_gcloud(CloudContext *cloud, const char *login, bool afresh, Error **err)
{
    g_autofree char *key = gcloud_identity();
    g_autofree char *assumed = gcloud_property("auth", "impersonate_service_account");
    g_autoptr(Error) cause = NULL;

    cloud->credentials = (Credentials){.source = SOURCE_GCLOUD,
                                       .origin = g_strdup("gcloud"),
                                       .account = g_strdup(assumed ? assumed : login)};
    if (obtain(cloud, key, afresh, fetch_from_gcloud, NULL, &cause))
        return true;
    if (login || cause->code == ERROR_BUSY)
        return unusable(cloud, cause, err);
    return lack_all(cloud, cause->message, err);
}

static char *find_file(void)
{
    g_autofree char *saved = gcloud_path("application_default_credentials.json");

    if (getenv_nonempty(FILE_VARIABLE))
        return g_strdup(getenv_nonempty(FILE_VARIABLE));
    return g_file_test(saved, G_FILE_TEST_EXISTS) ? g_steal_pointer(&saved) : NULL;
}

char *credentials_project(void)
{
    g_autofree char *path = find_file();
    g_autoptr(json_t) file = path ? read_file(path, NULL) : NULL;
    const char *project = json_get_string(file, "project_id");
    bool is_key = g_strcmp0(json_get_string(file, "type"), "service_account") == 0;

    return is_key && project && *project ? g_strdup(project) : NULL;
}

static bool use_first_source(CloudContext *cloud, bool afresh, Error **err)
{
    g_autofree char *path = find_file();

    if (path)
        return use_file(cloud, path, afresh, err);

    g_autoptr(json_t) account = vm_account(cloud);
    g_autofree char *login = gcloud_property("core", "account");
    bool has_gcloud = gcloud_is_installed();
    bool has_other =
        has_gcloud && login && g_strcmp0(login, json_get_string(account, "email")) != 0;

    if (account && (account_has_scope(account) || !has_other))
        return use_vm(cloud, account, afresh, err);
    if (has_gcloud)
        return use_gcloud(cloud, has_other ? login : NULL, afresh, err);
    return lack_all(cloud, FILE_VARIABLE " is not set, and gcloud is not on PATH", err);
}

bool credentials_find(CloudContext *cloud, bool afresh, Error **err)
{
    const char *payer = getenv_nonempty(QUOTA_VARIABLE);

    credentials_clear(&cloud->credentials);
    if (payer && !check_project(payer, err)) {
        error_remedy(err, "correct " QUOTA_VARIABLE ", or unset it");
        return blame(cloud, STEP_CREDENTIALS, QUOTA_VARIABLE);
    }
    if (!use_first_source(cloud, afresh, err))
        return false;
    if (payer) {
        g_free(cloud->credentials.quota_project);
        cloud->credentials.quota_project = g_strdup(payer);
    }
    return true;
}

const char *credentials_account(CloudContext *cloud, Error **err)
{
    if (cloud->credentials.account)
        return cloud->credentials.account;

    g_autofree char *service = service_url(NULL);
    g_autofree char *url = g_strconcat(service, "info", NULL); /* /token becomes /tokeninfo */
    g_autoptr(GString) form = g_string_new(NULL);
    g_autoptr(Error) cause = NULL;

    form_add(form, "access_token", cloud->credentials.token);

    g_autoptr(NetResponse) reply =
        http_send(cloud, &(NetRequest){.url = url, .body = form->str, .len = form->len}, &cause);

    if (reply && (cloud->credentials.account = g_strdup(json_get_string(reply->json, "email"))))
        return cloud->credentials.account;
    fail(err, !reply || reply_is_transient(reply) ? ERROR_BUSY : ERROR_FORBIDDEN,
         "OS Login needs your account's address, and %s does not give it", url);
    credentials_advise(cloud, err);
    blame(cloud, STEP_CREDENTIALS, cause ? cause->message : NULL);
    return NULL;
}
