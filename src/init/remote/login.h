/* Logs in to a host, sends it the init if it lacks that, and starts `chipq-init host` there. */
#pragma once

#include "proto/packet.h"
#include "rt/subprocess.h"

typedef struct {
    const char *const *ssh;       /* its command line, up to the destination */
    const char *init;             /* the static one here; those for other machines lie beside it */
    const char *root;             /* see proto/host.h */
    const char *const *arguments; /* for the verb, after the root */
} LoginRequest;

typedef struct {
    Subprocess ssh; /* its errors also say why a login has failed */
    int fd;         /* to the far end's standard input and output; it does not block */
    LoginStage stage;
    Buffer heard; /* what has been read from there, and not used */
} Login;

/* It takes a minute at most, but for sending the init. The login is to be closed in either case. */
bool login_open(Login *login, const LoginRequest *request);
void login_close(Login *login);
