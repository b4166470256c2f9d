/*
 * `chipq-init probe TRAITS TMP [COMMAND...]` prints what the command would meet in its place. TMP
 * is where libtpu has its files. Each finding is a line, and a line "probed" ends them:
 *
 *     check name=... status=... summary=... evidence=... cure=...
 */
#pragma once

/* TRAITS is the sum of these, in decimal. */
enum {
    PROBE_IN_IMAGE = 1 << 0,
    PROBE_HAS_TPU = 1 << 1,
    PROBE_PINS_MEMORY = 1 << 2,
    PROBE_IS_EARLY = 1 << 3,  /* its --setup, or a job before it, may yet make its program */
    PROBE_IS_SCRIPT = 1 << 4, /* of --shell */
};

/*
 * `chipq-init probe-host` does the like for a host of an ssh pool, where no job has been started.
 * It reads a line in which all but the first two are optional, and `files` has a line for each:
 *
 *     probe traits= scratch= address= program= path= runtime= files=
 *
 * It prints "listening port=" and its findings as above. It then reads "reach address= port=" lines
 * up to a line "go", tries them all at once, and prints a line "reached error=" for each, in their
 * order and with an empty error if it got through. It listens until its input ends.
 */
