/*
 * Who chipq is to Google. The first source that is there decides:
 *
 *   1. the file that GOOGLE_APPLICATION_CREDENTIALS names
 *   2. the file of `gcloud auth application-default login`
 *   3. the VM's service account, unless it lacks the scope and gcloud has a login of its own
 *   4. gcloud
 *
 * The first three are in the order of Google's libraries, so that chipq is who the job will be.
 */
#pragma once

#include "cloud/context.h"

/* The project that pays for calls, in place of any that a file names. */
#define QUOTA_VARIABLE "GOOGLE_CLOUD_QUOTA_PROJECT"

/* The project_id of the file, if that is a service account's key; otherwise NULL. */
char *credentials_project(void);
/* Fills in the context's credentials. `afresh` passes over a token that was kept. */
bool credentials_find(CloudContext *cloud, bool afresh, Error **err);
/* The account's address. A login's file need not say, and then Google is asked. Borrowed. */
const char *credentials_account(CloudContext *cloud, Error **err);
/* The remedy for credentials that Google does not accept. */
bool credentials_advise(const CloudContext *cloud, Error **err);
