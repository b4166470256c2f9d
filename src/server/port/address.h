/* The address of the TCP port. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"
#include "base/peer.h"

/* ADDR:PORT, [ADDR]:PORT or a PORT on loopback. The only name that it knows is localhost. */
bool address_parse(Address *address, const char *text, Error **err);
/* The same for a host alone, without brackets. */
bool address_parse_host(Address *address, const char *host);
char *address_format(const Address *address);
int address_port(const Address *address);
bool address_is_loopback(const Address *address);
bool address_is_any(const Address *address);

/* Returns a listening socket. A port of 0 is replaced by the one that the kernel chose. */
int address_listen(Address *address, Error **err);
