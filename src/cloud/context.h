/* One run of chipq-cloud: what it was asked, and what it has learnt so far. */
#pragma once

#include "base/json.h"

#define PLATFORM_SCOPE "https://www.googleapis.com/auth/cloud-platform"

enum {
    /* Of a message or a remedy, in bytes. */
    MAX_MESSAGE = 500
};

/* The steps that lead to a TPU. A failure is blamed on one step. */
typedef enum {
    STEP_METADATA,
    STEP_ACCOUNT,
    STEP_CREDENTIALS,
    STEP_SCOPE,
    STEP_API,
    STEP_PERMISSION,
    STEP_ZONE,
    STEP_NAME,
    STEP_STATE,
    STEP_COUNT,
} LookupStep;

typedef enum {
    SOURCE_NONE,
    SOURCE_FILE,
    SOURCE_METADATA,
    SOURCE_GCLOUD,
} CredentialsSource;

typedef struct {
    CredentialsSource source;
    char *origin;  /* in words: a path, or what gave the token */
    char *account; /* or NULL, as a login's file need not say */
    char *quota_project;
    char *token;
} Credentials;

/* One of Google's APIs. */
typedef struct {
    const char *id;    /* as in ID.googleapis.com, and among gcloud's api_endpoint_overrides */
    const char *title; /* such as "the Cloud TPU API" */
    const char *usual_root;
} CloudService;

/* What a request is for, by which its refusal is explained. */
typedef struct {
    const CloudService *service;
    const char *deed; /* follows "has no permission to" */
    const char *role; /* that allows it */
} CloudPurpose;

typedef struct {
    char *name;
    char *project;
    char *zone;
    const char *project_origin; /* in words, or NULL for the query */
    const char *zone_origin;
    char *cache_dir;
    char *user; /* these two are for CLOUD_ADMIT */
    char *public_key;
    bool is_hurried; /* a failure soon is worth more than an answer late */
    int64_t deadline_us;

    char *metadata_host;   /* NULL off Google Cloud */
    Error *metadata_error; /* once it has failed, it is not asked again */
    Credentials credentials;
    const CloudPurpose *purpose; /* of the last request */
    char *api_root;              /* of its service */
    bool has_checked_token;      /* the API has judged a token */
    bool is_authorized;          /* and has let it look */
    bool has_added_key;

    LookupStep blamed;
    char *evidence; /* for that, or NULL */
} CloudContext;

void credentials_clear(Credentials *credentials);
void cloud_context_clear(CloudContext *cloud);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CloudContext, cloud_context_clear)

/* Goes with fail(), and returns false too. The evidence may be NULL. */
bool blame(CloudContext *cloud, LookupStep step, const char *evidence);

/* The shorter of that time and what is left to this run. It is never 0. */
int64_t cloud_time_left_ms(const CloudContext *cloud, int64_t wanted_ms);

/* What follows the last slash. NULL stays NULL. */
const char *last_part(const char *path);
/* Others' text as one printable line of at most so many bytes. NULL stays NULL. */
char *abridged(const char *text, size_t limit);
