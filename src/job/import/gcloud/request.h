/* What both services are asked for, in the same words, and the steps that make a job of it. */
#pragma once

#include "job/import/gcloud/reader.h"
#include "job/roles.h"

/* As it was asked for. */
typedef struct {
    GcloudValue type;
    GcloudValue accelerator;
    GcloudValue accelerator_count;
    GcloudValue topology;
} GcloudMachine;

/* What a replica runs. */
typedef struct {
    GcloudValue image;
    Words command; /* in place of the image's ENTRYPOINT */
    Words args;
    Words env; /* NAME=VALUE */

    GcloudValue module;
    GcloudValue script;
    GcloudValue source;    /* a directory to take a copy of */
    Words packages;        /* URLs and paths of archives */
    Words requirements;    /* for pip */
    bool has_requirements; /* a requirements.txt in the source counts */
} GcloudProgram;

typedef struct {
    int64_t count;
    const YamlNode *at;
    GcloudMachine machine;
    GcloudProgram program;
} Replicas;

typedef struct {
    const char *framework;
    const char *lead; /* the first host's role, or NULL for the framework's own word */
    Replicas pools[DUTY_COUNT];
    GcloudValue output; /* the directory for results */
} Request;

/* Each reads the config, which may be NULL, and the flags. A line's operands may be NULL too. */
void read_training_job(GcloudReader *reader, const YamlNode *config, const char *name,
                       const char *const *args);
void read_custom_job(GcloudReader *reader, const YamlNode *config);

/* Gives the job its hosts, their roles and their resources. */
void request_hosts(GcloudReader *reader, const Request *request);
/* Gives it its image, code, command and variables, and the buckets of /gcs. */
void request_program(GcloudReader *reader, const Request *request);

/* Reasons that both services have cause to give. */
#define WHY_PLACE "--pool says where the job runs"
#define WHY_ACCOUNT "the job has the credentials of where it runs"
#define WHY_NETWORK "the job is on the network of its pool"
#define WHY_SHELL "`chipq exec JOB -- bash` enters any job"
#define WHY_KEY "chipq encrypts nothing that it stores"
#define WHY_DISK "the job has the disk of its host"
#define WHY_WAIT "no job fails for waiting"
#define WHY_LABELS "jobs are found by name"
