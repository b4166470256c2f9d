/* The files of keys by which the user and a slice's hosts know each other. */
#pragma once

#include "base/json.h"

/* The private key that gcloud uses, for the user with that environment. */
char *slice_identity_path(char **env);
/* Returns its public key, as "TYPE BASE64". It makes a pair if there is none, and replaces no file.
 */
char *slice_identity_ensure(const char *path, char **env, Error **err);

/* In these, the TPU is the answer to CLOUD_ADMIT. */

/* It differs for a TPU that was made again, whose hosts have new keys at old addresses. */
char *slice_host_alias(const json_t *tpu, size_t worker);
char *slice_known_hosts_path(const char *state_dir, const json_t *tpu);

/*
 * Writes the hosts' keys to the file. A host for which Google gives none keeps what it has there,
 * which the user may have accepted. The keys of the TPU's earlier hosts are dropped. *unknown
 * becomes the first worker that is left without a key, or -1.
 */
bool slice_pin_keys(const char *path, const json_t *tpu, int *unknown, Error **err);
