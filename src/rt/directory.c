#include "rt/directory.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "rt/buffer.h"

enum {
    OPEN_DIRECTORIES = 16
};

bool directory_make(const char *path, mode_t mode)
{
    for (const char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        AUTO_BUFFER above = {0};

        buffer_append(&above, path, slash - path);
        mkdir(above.data, mode);
    }
    return mkdir(path, mode) == 0 || errno == EEXIST;
}

static int delete_one(const char *path, const struct stat *status __attribute__((unused)),
                      int kind __attribute__((unused)), struct FTW *place __attribute__((unused)))
{
    remove(path);
    return 0;
}

static int make_writable(const char *path, const struct stat *status, int kind,
                         struct FTW *place __attribute__((unused)))
{
    if (kind == FTW_D || kind == FTW_DNR)
        chmod(path, status->st_mode | S_IRWXU);
    return 0;
}

bool directory_delete(const char *path)
{
    nftw(path, delete_one, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    nftw(path, make_writable, OPEN_DIRECTORIES, FTW_PHYS | FTW_MOUNT);
    nftw(path, delete_one, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    return access(path, F_OK) < 0;
}
