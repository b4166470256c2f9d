#include "job/file_kinds.h"

#include <string.h>
#include <sys/stat.h>

static bool matches(GRegex **compiled, const char *pattern, const char *path)
{
    if (!*compiled)
        *compiled =
            g_regex_new(pattern, G_REGEX_RAW | G_REGEX_DOTALL | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
    return g_regex_match(*compiled, path, 0, NULL);
}

bool path_holds_secret(const char *path)
{
    static GRegex *names;

    return matches(
        &names,
        "(^|/)(\\.(ssh|aws|gnupg|kube|azure|config/gcloud)/.*|\\.docker/config\\.json|"
        "\\.env(rc|\\.(?!(example|sample|template)$)[^/]*)?|[._]netrc|"
        "\\.(git-credentials|pypirc|npmrc|pgpass|boto|s3cfg)|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|"
        "[^/]*\\.(pem|p12|env)|(kaggle|credentials|service[-_]account[^/]*)\\.json)$",
        path);
}

bool path_is_source(const char *path)
{
    static const char *const suffixes[] = {
        ".py", ".pyx", ".sh", ".sbatch", ".yaml", ".yml", ".toml", ".cfg", ".ini", ".gin", ".c",
        ".cc", ".cpp", ".cu", ".cuh",    ".h",    ".hpp", ".jl",   ".R",   ".rs",  ".lua", NULL};
    const char *suffix = strrchr(path, '.');

    return suffix && g_strv_contains(suffixes, suffix);
}

bool path_is_output(const char *path, bool is_directory)
{
    static GRegex *names;
    g_autofree char *marked = g_strconcat(path, is_directory ? "/" : "", NULL);

    return matches(&names,
                   "(?i)(^|[/_-])(out|outputs?|runs|multirun|results?|logs?|checkpoints?|ckpts?|"
                   "saved_models?|work_dirs|wandb|tensorboard)/|"
                   "\\.(pt|pth|ckpt|safetensors|keras|log|out)$",
                   marked);
}

bool path_is_code_cache(const char *path)
{
    static GRegex *names;

    return matches(&names, "(^|/)(__pycache__|\\.(pytest|mypy|ruff)_cache)(/|$)", path);
}

static bool is_large(const DiskUsage *usage)
{
    return usage->bytes >= LARGE_BYTES || usage->files >= LARGE_FILES;
}

static void measure(const char *path, DiskUsage *usage)
{
    struct stat status;

    if (lstat(path, &status) < 0)
        return;
    usage->files++;
    usage->bytes += S_ISREG(status.st_mode) ? status.st_size : 0;

    g_autoptr(GDir) dir = S_ISDIR(status.st_mode) ? g_dir_open(path, 0, NULL) : NULL;

    for (const char *name; dir && !is_large(usage) && (name = g_dir_read_name(dir));) {
        g_autofree char *inner = g_build_filename(path, name, NULL);

        measure(inner, usage);
    }
}

bool path_is_large(const char *path, DiskUsage *counted)
{
    DiskUsage usage = {0};

    measure(path, &usage);
    if (counted)
        *counted = usage;
    return is_large(&usage);
}
