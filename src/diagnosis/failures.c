#include "diagnosis/failures.h"

#include <signal.h>

#define LOOKUP "Could not lookup TPU metadata.{0,800}"
#define OVERRIDES                                                                              \
    "a name written in the code, as in TPUClusterResolver(tpu=NAME), overrides the endpoints " \
    "that --tpu-name hands over, so call TPUClusterResolver() with none"
#define SET_ACCOUNT                                                                           \
    "stop the VM and run `gcloud compute instances set-service-account VM --service-account " \
    "ACCOUNT --scopes cloud-platform`"
#define NO_LAUNCHER                                                                               \
    "leave xla_dist out, since chipq starts the command on every host itself: `chipq run --pool " \
    "POOL --tpu TYPE -- python train.py`"
#define MOUNT_IT "let chipq mount it, with `--mount gs://BUCKET:/data`"
#define ALLOW_FUSE "submit it with `--device /dev/fuse --cap-add SYS_ADMIN`"
#define REPORTED(name, number, words)                                 \
    "(^|\\d |signal: |Python error: )" words "\\b|exitcode: -" number \
    "\\)|terminated with signal " name
#define HANG_REPORT "Megascale detects a hang(?s:.{0,600}?)"
#define SUSPECTS                                                                        \
    "(The hosts? that have [\\w ]{1,40} are|Example hosts that have different HLO \\w+" \
    "|Potential culprit workers)"
#define SMALLER "use a smaller batch, gradient accumulation or bfloat16"

/* clang-format off */
/* With the endpoints, TensorFlow makes no look-up that could fail. */
#define OR_NO_LOOKUP(remedy) {                \
    {HAS_TPU_NAME, OVERRIDES "; or " remedy}, \
    {ANY_JOB, remedy "; or give chipq credentials and submit it with `{tpu}`: " OVERRIDES}}
#define FUSE_REMEDIES                                          \
    {HAS_SWITCHES | ON_LOCAL, MOUNT_IT "; or " ALLOW_FUSE}, \
    {ON_KUBERNETES, MOUNT_IT},                              \
    {HAS_SWITCHES, ALLOW_FUSE}
/* clang-format on */

const KnownFailure known_failures[] = {
    /* Finding a Cloud TPU */
    {"tpu-no-service-account",
     LOOKUP "instance/service-accounts/(?s:.{0,800}?)[Ss]tatus\\W{1,8}404",
     .cause = "this VM has no service account, so TensorFlow got no credentials to look the TPU up "
              "with; the TPU's name, zone and version are not the cause",
     OR_NO_LOOKUP("attach a service account: " SET_ACCOUNT)},
    {"tpu-missing-scope",
     LOOKUP "(ACCESS_TOKEN_SCOPE_INSUFFICIENT|insufficient authentication scopes)",
     .cause = "this VM's access scopes lack cloud-platform, so its service account may not call "
              "the Cloud TPU API, whatever its roles",
     OR_NO_LOOKUP(SET_ACCOUNT)},
    {"tpu-api-disabled",
     "Cloud TPU API has not been used in project (?<project>\\w[\\w.:-]*)",
     .cause = "the Cloud TPU API is not enabled in project {project}",
     {{ANY_JOB, "`gcloud services enable tpu.googleapis.com --project {project}`"}}},
    {"tpu-missing-permission",
     "Permission 'tpu\\.nodes\\.get' denied( on 'projects/(?<project>\\w[\\w.:-]*))?",
     .cause = "the account lacks the permission tpu.nodes.get in the TPU's project",
     OR_NO_LOOKUP("`gcloud projects add-iam-policy-binding {project} --member "
                  "serviceAccount:ACCOUNT --role roles/tpu.viewer`")},
    {"tpu-no-such-zone",
     LOOKUP "(Location \\S+ is not found or access is unauthorized|denied on 'locations/)",
     .cause =
         "the zone in which the TPU was looked for does not exist, or is closed to this project",
     {{HAS_TPU_NAME, OVERRIDES},
      {ANY_JOB,
       "give a zone, not a region, from `gcloud compute tpus locations list`; `chipq doctor "
       "{tpu}` checks it"}}},
    {"tpu-not-found",
     LOOKUP "HttpError 404",
     .cause = "no TPU has that name in that zone: either the name or the zone is wrong",
     {{HAS_TPU_NAME, OVERRIDES "; `chipq doctor {tpu}` tells which is wrong"},
      {ANY_JOB, "`chipq doctor {tpu}` tells which"}}},
    {"tpu-preempted",
     "TPU \"[^\"]*+\" is not yet ready; state: \"(PREEMPTED|TERMINATED)\"",
     .cause = "the TPU has been preempted, and does not come back by itself",
     {{HAS_TPU_NAME, "create it again, or give the pool a `recover` command that does; then "
                     "`chipq retry {job}`"},
      {ANY_JOB, "create it again; with `{tpu}` a job waits for it, and the pool's `recover` "
                "command can bring it back"}}},
    {"tpu-not-ready",
     "TPU \"[^\"]*+\" is not yet ready; state: \"(?<state>\\w+)\"",
     .cause = "the TPU is {state}, and not READY",
     {{HAS_TPU_NAME, "`chipq doctor {tpu}` says what it needs; then `chipq retry {job}`"},
      {ANY_JOB, "submit it with `{tpu}`, and it waits until the TPU is ready"}}},
    {"tpu-lookup-failed",
     "Could not lookup TPU metadata",
     .cause = "TensorFlow could not look the TPU up by its name",
     {{HAS_TPU_NAME, OVERRIDES "; `chipq doctor {tpu}` checks each step of a look-up"},
      {ANY_JOB, "`chipq doctor {tpu}` checks each step of the look-up"}}},
    {"tpu-name-missing",
     "Please provide a TPU Name to connect to",
     .cause = "the program was given no TPU to connect to",
     {{HAS_TPUS, "for this host's own chips, call TPUClusterResolver(tpu='local')"},
      {ANY_JOB, "submit it with `--tpu-name NAME`; `chipq tpu ls` lists the names"}}},

    /* Launchers that chipq replaces */
    {"xla-dist-missing",
     "No module named '?torch_xla\\.distributed\\.xla_dist",
     .cause = "this PyTorch/XLA no longer has the launcher xla_dist",
     {{ANY_JOB, NO_LAUNCHER}}},
    {"xla-dist-tpu-name",
     "xla_dist\\.py: error: .{0,60}--tpu|tpu must be a non-empty string"
     "|A vm list must be passed to ClusterResolver",
     .cause =
         "xla_dist lacks the name of the TPU or of its hosts, which a scheduled job cannot know",
     {{ANY_JOB, NO_LAUNCHER}}},
    {"xla-dist-script-denied",
     "dist_training_ptxla_\\d+\\.sh.{0,20}Permission denied|scp: /tmp/\\d+-remote.{0,80}Permission "
     "denied",
     .cause = "xla_dist could not copy or run its script on a host, as this user",
     {{ANY_JOB, NO_LAUNCHER}}},
    {"ssh-as-root",
     "root@\\S+: Permission denied \\(publickey|Please login as the user \\S+ rather than",
     .cause = "a launcher tried to reach another host by SSH as root, which that host forbids",
     {{ANY_JOB, "leave the launcher out: with `--hosts N` or `--tpu TYPE` chipq starts every rank "
                "without SSH, as any --user"}}},
    {"ssh-denied",
     "(?<!github\\.com: |gitlab\\.com: )Permission denied \\(publickey",
     .cause = "an SSH server did not accept the job's key",
     {{ANY_JOB, "if a launcher such as xla_dist or mpirun made the connection, leave it out: "
                "`--hosts N` or `--tpu TYPE` starts every rank without SSH"}}},
    {"ray-start-timeout",
     "Job supervisor actor failed to start within",
     .cause = "Ray failed a job for having waited too long for its resources",
     {{ANY_JOB,
       "queue it in chipq, where nothing fails for waiting: `chipq server start --resource "
       "tpu=1 --listen 127.0.0.1:8265` takes the same client"}}},
    {"ray-duplicate-id",
     "Job with submission_id .{1,300} already exists",
     .cause = "an earlier job has the same submission id",
     {{ANY_JOB, "leave submission_id out or make it unique, or call delete_job() on the old one"}}},

    /* Memory */
    {"shared-memory",
     "insufficient shared memory|out of shared memory|killed by signal: Bus error"
     "|(unable to (write to|allocate shared memory\\(shm\\) for) file "
     "</torch_|/dev/shm/).{0,120}No space left"
     "|Error while creating shared memory segment /dev/shm/nccl",
     .hangs = true,
     .cause = "/dev/shm, through which data loaders and NCCL pass tensors, is full",
     {{HAS_OWN_SHM | ON_KUBERNETES,
       "submit it with a larger `--shm-size`, and `--memory` to hold that"},
      {HAS_OWN_SHM, "submit it with a larger `--shm-size`, or with `--ipc host`"},
      {ANY_JOB,
       "use fewer data loader workers, or free or enlarge the host's: see `df -h /dev/shm`"}}},
    {"cuda-out-of-memory",
     "CUDA out of memory|CUDA error: out of "
     "memory|CUDA_ERROR_OUT_OF_MEMORY|CUBLAS_STATUS_ALLOC_FAILED"
     "|OOM when allocating tensor.{0,200}device:GPU",
     .cause = "the GPU ran out of memory",
     {{HAS_GPUS, SMALLER ", or shard the model over more `--gpus`"},
      {ANY_JOB, "submit it with `--gpus 1`, so that it has a GPU to itself; or " SMALLER}}},
    {"hip-out-of-memory",
     "HIP out of memory|HIP error: out of memory|hipErrorOutOfMemory",
     .cause = "the AMD GPU ran out of memory",
     {{ANY_JOB, SMALLER ", or shard the model over more `--gpus`"}}},
    {"tpu-out-of-memory",
     "Ran out of memory in memory space hbm|Attempting to (allocate|reserve) .{1,80}That was not "
     "possible",
     .cause = "the program does not fit in the TPU's memory (HBM)",
     {{ANY_JOB, SMALLER ", or shard the model over a larger `--tpu`"}}},
    {"xla-out-of-memory",
     "RESOURCE_EXHAUSTED: Out of memory",
     .cause = "XLA ran out of memory on its device",
     {{HAS_GPUS,
       SMALLER "; `--env XLA_PYTHON_CLIENT_MEM_FRACTION=.95` lets JAX take more of the GPU"},
      {ANY_JOB, SMALLER}}},
    {"ipu-out-of-memory",
     "Out of memory on tile \\d+: |graph_memory_allocation_error",
     .cause = "the graph does not fit in the memory of the IPU's tiles",
     {{ANY_JOB, "use a smaller micro-batch or recomputation, or pipeline it over more `--ipus`"}}},
    {"locked-memory",
     "Call to ibv_(reg_mr\\w*|create_[qc][pq]) failed( with error Cannot allocate memory|$)",
     .cause = "NCCL could not pin memory for InfiniBand, as when the limit on locked memory is low",
     {{HAS_SWITCHES,
       "submit it with `--ulimit memlock=-1`, and raise the host's limit if that is refused"},
      {ON_SLURM, "submit it with `--sbatch-arg=--propagate=NONE`, to have the node's own limit"},
      {ANY_JOB, "raise memlock on the host, until `ulimit -l` says unlimited in a job"}}},
    {"memory-limit",
     .out_of_memory = true,
     .cause = "the kernel killed it for using more of the host's memory than it may",
     {{HAS_MEMORY, "submit it with more `--memory`, or use smaller batches or fewer data loaders"},
      {ANY_JOB, "ask for what it needs with `--memory SIZE`, or use fewer data loaders"}}},
    {"host-out-of-memory",
     "^(\\S+\\.)?_?(Array)?MemoryError\\b|DefaultCPUAllocator: (can't allocate|not enough) memory"
     "|std::bad_alloc|\\[Errno 12\\] Cannot allocate memory|OOM when allocating "
     "tensor.{0,200}device:CPU",
     .cause = "the host refused it more memory",
     {{ANY_JOB,
       "load less at once or use fewer data loaders; `--memory SIZE` keeps it from starting "
       "beside jobs that have asked for the rest"}}},

    /* Devices */
    {"tpu-in-use",
     "TPU is already in use by|libtpu\\.so (is )?already in use|open\\(/dev/(accel|vfio/)\\d+\\): "
     "Device or resource busy",
     .hangs = true,
     .cause = "another process holds the TPU, which serves one at a time",
     {{HAS_TPUS,
       "`chipq doctor --tpus 1` names a holder outside the queue; within the job, let only "
       "one process open each chip"},
      {ANY_JOB, "submit it with `--tpus N`, so that it waits its turn"}}},
    {"tpu-lockfile",
     "accessing libtpu multi-process lockfile",
     .cause = "libtpu could not take /tmp/libtpu_lockfile, which another process holds or has left",
     {{HAS_TPUS,
       "`chipq doctor --tpus 1` tells which; if it was left, `sudo rm /tmp/libtpu_lockfile`"},
      {ANY_JOB,
       "submit it with `--tpus N`: it then waits for a holder, and gets past a stale lock"}}},
    {"tpu-logs-denied",
     "\\ACould not open the log file '/tmp/tpu_logs.{0,200}Permission denied|Permission denied: "
     "'/tmp/tpu_logs",
     .cause = "libtpu could not write to /tmp/tpu_logs, which belongs to whoever used it first",
     {{ANY_JOB,
       "submit it with `--env TPU_LOG_DIR=disabled`, or run `sudo chmod 1777 /tmp/tpu_logs`"}}},
    {"tpu-denied",
     "open\\(/dev/(accel|vfio/)\\d+\\): (Operation not permitted|Permission denied)",
     .cause = "the TPU's device could not be opened: it is held, or closed to this user",
     {{HAS_TPUS, "`chipq doctor --tpus 1`, with the job's other options, tells which"},
      {ANY_JOB, "submit it with `--tpus N`, so that it waits for the chips and is given them"}}},
    {"tpu-absent",
     "No jellyfish device found|No TPU Platform available",
     .cause = "libtpu found no TPU chip",
     {{HAS_TPUS, "`chipq doctor --tpus 1`, with the job's other options, checks the devices"},
      {ANY_JOB, "submit it with `--tpus N`, or with `--env JAX_PLATFORMS=cpu` to do without"}}},
    {"tpu-slice-incomplete",
     "Did you run your code on all TPU hosts",
     .only_hangs = true,
     .cause = "the TPU runtime was waiting for the other hosts of its slice",
     {{ANY_JOB, "run it on all of them, with `--tpu TYPE` in a pool that has the whole slice"}}},
    {"tpu-hang",
     "(" HANG_REPORT "The hosts are|(" HANG_REPORT ")?" SUSPECTS "): *(?<hosts>\\S.{0,300})",
     .hangs = true,
     .cause = "the slices hung while waiting for each other, and Megascale suspects {hosts}",
     {{ANY_JOB, "`chipq logs {job}` has Megascale's reason; check that every host runs the same "
                "program and gets its data, and replace a host that is named again and again"}}},
    {"tpu-local-files",
     "File system scheme '\\[local\\]' not implemented",
     .cause = "a TPU that is driven over the network cannot read this host's files",
     {{ANY_JOB, "give the program gs:// paths for its data and its checkpoints"}}},
    {"driver-mismatch",
     "Driver/library version mismatch|system has unsupported display driver / cuda driver "
     "combination",
     .cause =
         "NVIDIA's libraries are not of the version of the kernel's driver, as after an upgrade",
     {{IN_CONTAINER, "if `nvidia-smi` fails on the host too, reboot that; otherwise use an image "
                     "with no driver libraries of its own"},
      {ANY_JOB, "reboot the host, then `chipq retry {job}`"}}},
    {"driver-too-old",
     "NVIDIA driver on your system is too old|CUDA driver version is insufficient for CUDA runtime",
     .cause = "the program was built for a newer CUDA than the host's driver supports",
     {{IN_CONTAINER,
       "choose an `--image` for the CUDA version that `nvidia-smi` shows, or upgrade the driver"},
      {ANY_JOB,
       "install a build for the CUDA version that `nvidia-smi` shows, or upgrade the driver"}}},
    {"gpu-unsupported",
     "no kernel image is available for execution",
     .cause = "the program was not compiled for this model of GPU",
     {{IN_CONTAINER, "choose an `--image` whose framework supports it"},
      {ANY_JOB,
       "install a build that supports it, or rebuild extensions with it in TORCH_CUDA_ARCH_LIST"}}},
    {"gpu-absent",
     "No CUDA GPUs are available|No HIP GPUs are available|Found no NVIDIA driver|no CUDA-capable "
     "device is detected",
     .cause = "the program found no GPU",
     {{HAS_GPUS,
       "`chipq doctor --gpus 1`, with the job's other options, checks the driver and the devices"},
      {ANY_JOB, "submit it with `--gpus 1`"}}},
    {"gpu-ordinal",
     "(CUDA|HIP) error: invalid device ordinal",
     .cause =
         "the program asked for a GPU beyond those that it was given, which are numbered from 0",
     {{ANY_JOB,
       "ask for a GPU for each process with `--gpus N`, and name none by the host's number"}}},
    {"gpu-shared-by-ranks",
     "Duplicate GPU detected",
     .cause = "two ranks chose the same GPU, which NCCL does not allow",
     {{ANY_JOB, "ask for one for each process with `--gpus N`, and call torch.cuda.set_device() "
                "with LOCAL_RANK"}}},
    {"gpu-busy",
     "(is/are|devices are) busy or unavailable",
     .cause = "the GPU is held by another process, or is out of service",
     {{HAS_GPUS, "`chipq doctor --gpus 1` names a holder outside the queue"},
      {ANY_JOB, "submit it with `--gpus 1`, so that it waits for a free one"}}},
    {"gpu-fault",
     "uncorrectable (ECC|NVLink) error",
     .cause = "the GPU has had a hardware fault",
     {{ANY_JOB, "have it reset or replaced, by what `nvidia-smi -q -d ECC` shows; then `chipq "
                "retry {job}`"}}},
    {"gpu-assertion",
     "device-side assert triggered",
     .cause = "a check failed in a GPU kernel, as for a label or an index that is out of range",
     {{ANY_JOB,
       "submit it with `--env CUDA_LAUNCH_BLOCKING=1`, so that the traceback shows where"}}},
    {"ipu-unavailable",
     "Failed to acquire \\d+ IPU",
     .cause = "the program could not attach to as many IPUs as it needs",
     {{HAS_IPUS, "ask for that many with `--ipus N`; `chipq doctor --ipus 1` checks the devices"},
      {ANY_JOB, "submit it with `--ipus N`, so that it waits for them and is given them"}}},

    /* Files and users */
    {"fuse-device",
     "fuse:? device (/dev/fuse )?not found|failed to open /dev/fuse",
     .cause = "the job tried to mount with FUSE, and /dev/fuse is missing or closed to it",
     {FUSE_REMEDIES, {ANY_JOB, "on the host: `sudo modprobe fuse && sudo chmod 666 /dev/fuse`"}}},
    {"fuse-denied",
     "(fusermount3?|fuse): mount failed: (Operation not permitted|Permission denied)",
     .cause = "the job tried to mount with FUSE, and has no right to mount",
     {FUSE_REMEDIES,
      {ANY_JOB, "mount on a directory of your own, with a fusermount that is setuid root"}}},
    {"disk-full",
     "No space left on device",
     .cause = "a disk that it writes to is full",
     {{ON_KUBERNETES, "write to a volume, with `--job-dir` or `--mount pvc://CLAIM:/data`"},
      {ANY_JOB, "free some of what `df -h` and `df -i` show, or write elsewhere with `--job-dir "
                "DIR` or `--env TMPDIR=DIR`"}}},
    {"disk-quota",
     "Disk quota exceeded",
     .cause = "your disk quota is used up",
     {{ANY_JOB,
       "free some of it, or write elsewhere with `--job-dir DIR` and `--env XDG_CACHE_HOME=DIR`"}}},
    {"temporary-file",
     "(?i)could not (get|create) (a )?temporary file.{0,200}(Permission denied|Read-only)|No "
     "usable temporary directory found",
     .cause = "a compiler or the like could not create a temporary file, as when `su` or `sudo` "
              "has dropped TMPDIR",
     {{IN_CONTAINER,
       "change user only with `--user NAME`, which keeps the image's environment and gives a "
       "writable TMPDIR; `--working-dir .` gives it a directory to write in"},
      {ANY_JOB,
       "submit it from a directory that you can write to, with `--env TMPDIR=/tmp` and no `su`; "
       "in an image, change user with `--user NAME`"}}},
    {"unknown-uid",
     "getpwuid\\(\\): uid not found|No username set in the environment|No user exists for uid \\d"
     "|cannot find name for user ID",
     .cause = "its uid has no entry in /etc/passwd",
     {{IN_CONTAINER, "change user only with `--user UID`, which adds the entry, and mount nothing "
                     "over /etc/passwd"},
      {ANY_JOB, "submit it with `--env USER=NAME`, which is enough for Python's getpass, or add "
                "the account to the host"}}},
    {"open-files",
     "Too many open files|received 0 items of ancdata",
     .hangs = true,
     .cause = "it has reached its limit on open files",
     {{HAS_SWITCHES, "submit it with `--ulimit nofile=65536`"},
      {ANY_JOB,
       "submit it with `--setup 'ulimit -n $(ulimit -Hn)'`, or use fewer data loader workers"}}},
    {"checkpoint-damaged",
     "PytorchStreamReader failed reading zip archive",
     .cause = "a checkpoint is cut short or damaged, as when a run was killed while saving",
     {{ANY_JOB, "remove it and go on from an earlier one; save under another name and then rename, "
                "with a `--grace` that is long enough"}}},
    {"deepspeed-too-old",
     "error: unrecognized arguments: --node_rank=\\d+",
     .cause = "this DeepSpeed's launcher can reach other hosts only through ssh",
     {{ANY_JOB, "install DeepSpeed 0.15.2 or later, or start the same script with torchrun"}}},
    {"missing-module",
     "No module named '?(?<module>\\w[\\w.]{0,200})",
     .cause = "the Python that ran it has no module {module}",
     {{IN_CONTAINER,
       "add it to the image, or use `--conda-env NAME` or `--setup 'pip install PACKAGE'`; "
       "your own code needs `--working-dir .`"},
      {ANY_JOB, "submit it with the environment that has it: `--conda-env NAME`, or `--setup '. "
                "VENV/bin/activate'`"}}},
    {"missing-library",
     "(?<library>lib[\\w+.-]{1,80}): cannot open shared object file",
     .cause = "the library {library} was not found",
     {{IN_CONTAINER, "add it to the image; a GPU driver's libraries come with `--gpus N`"},
      {ANY_JOB, "install it, or name its directory with `--env LD_LIBRARY_PATH=DIR`"}}},
    {"missing-file",
     "\\[Errno 2\\] No such file or directory",
     .only_with = LACKS_OUR_FILES,
     .cause = "the file is not on the job's host, which is sent only the directory of the "
              "submission, without what git ignores",
     {{ANY_JOB, "`chipq run --dry-run` lists what is sent. Name those files by relative paths, and "
                "add an ignored one with `!PATH` in .chipqignore; keep large data on the hosts or "
                "in a bucket"}}},

    /* Credentials */
    {"bucket-denied",
     "does not have (?<permission>storage\\.\\w+\\.\\w+) access",
     .cause = "the job's account lacks {permission} on a bucket",
     {{ANY_JOB,
       "`gcloud storage buckets add-iam-policy-binding gs://BUCKET --member serviceAccount:ACCOUNT "
       "--role roles/storage.objectUser`"}}},
    {"google-credentials",
     "DefaultCredentialsError|Application Default Credentials are not available",
     .cause = "Google's client library found no credentials",
     {{ON_KUBERNETES, "bind the pod's service account to one of Google's, with Workload Identity"},
      {IN_CONTAINER, "submit it with `--mount KEY.json:/key.json:ro --env "
                     "GOOGLE_APPLICATION_CREDENTIALS=/key.json`"},
      {ANY_JOB, "`gcloud auth application-default login`, on the host that runs it"}}},
    {"hugging-face-token",
     "Cannot access gated repo|trying to access a gated repo",
     .cause = "the model or data set is gated, and the job has no token that opens it",
     {{ANY_JOB, "accept its terms, export HF_TOKEN, and submit it with `--secret HF_TOKEN`"}}},
    {"wandb-key",
     "api_key not configured \\(no-tty\\)",
     .cause = "Weights & Biases has no key, and a job has no terminal to ask at",
     {{ANY_JOB, "submit it with `--secret WANDB_API_KEY`, or with `--env WANDB_MODE=offline`"}}},

    /* Ranks */
    {"port-in-use",
     "(?i)address already in use|EADDRINUSE",
     .cause = "the port that it listens on is taken",
     {{ANY_JOB, "name no port in the code or to torchrun: each job has free ones, in $MASTER_PORT "
                "and $CHIPQ_PORT"}}},
    {"rank-variables-missing",
     "environment variable (?<variable>[A-Z_]{1,40}) expected, but not set",
     .cause = "PyTorch was asked to join a group, and {variable} is not set",
     {{HAS_HOSTS, "submit it with `--framework torch`"},
      {ANY_JOB, "start it with `torchrun`, or submit it with `--hosts N`"}}},
    {"network-interface",
     "Bootstrap : no socket interface found|Unable to find address for: ",
     .cause = "the network interface that NCCL or Gloo was told to use is not on this host",
     {{ANY_JOB, "unset NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME, or set them with `--env` to one "
                "from `ip -br address`"}}},
    {"rendezvous-timeout",
     "waiting for clients\\. \\d+/\\d+ clients joined|client socket has timed out after"
     "|RendezvousTimeoutError|Timed out initializing process group|DistStoreError: (Socket "
     "Timeout|wait timeout)"
     "|DEADLINE_EXCEEDED(?s:.{0,600}?)CoordinationService/RegisterTask",
     .is_symptom = true,
     .hangs = true,
     .cause = "not all of the ranks that it waited for came to the rendezvous",
     {{HAS_HOSTS,
       "let the program take its address and size from chipq's variables, which `--dry-run` "
       "shows, and check that the hosts can reach each other's ports"},
      {ANY_JOB,
       "the job has one host: submit it with `--hosts N`, or lower the program's world size"}}},
    {"collective-timeout",
     "Watchdog caught collective operation timeout|Timed out waiting \\d+ms for (recv|send) "
     "operation",
     .is_symptom = true,
     .hangs = true,
     .cause = "a collective timed out, because some rank was slow, stuck or in another collective",
     {{ANY_JOB,
       "make every rank run the same steps, or give init_process_group() a longer timeout; "
       "`--env NCCL_DEBUG=INFO` shows more"}}},
    {"megascale-timeout",
     "\\bHANG_DETECTED\\b|Megascale (detects a hang|hang detected)|abort_on_hang"
     "|WatchDog Timebomb for MegaScale",
     .is_symptom = true,
     .hangs = true,
     .cause = "the slices hung while waiting for each other, and the log names no suspect",
     {{ANY_JOB, "look for a host that took minutes over a checkpoint or its data; with `--env "
                "TPU_STDERR_LOG_LEVEL=2` the first host's log has Megascale's report"}}},
    {"peer-lost",
     "gloo.{0,200}Connection (closed|reset) by peer|Connection closed by peer \\[|ncclRemoteError"
     "|remote process exited or there was a network error|Failed to recv, got 0 bytes"
     "|Dist(Network|Backend|Store)Error(?s:.{0,400}?)(Connection reset by peer|Broken pipe)"
     "|^RuntimeError: (Connection reset by peer|Broken pipe)$|NCCL communicator was aborted"
     "|RendezvousConnectionError|JAX distributed service detected fatal errors|stopped sending "
     "heartbeats",
     .is_symptom = true,
     .cause = "it lost its connection to another rank, for a reason that was not found",
     {{ANY_JOB,
       "look in `chipq logs {job}` for one that ended early, or else for a fault of the network"}}},
    {"nccl-error",
     "nccl(System|Internal|UnhandledCuda)Error|NCCL error.{0,200}unhandled (system|cuda) error",
     .is_symptom = true,
     .cause = "a call failed inside NCCL, which says why only when asked",
     {{ANY_JOB, "submit it with `--env NCCL_DEBUG=INFO`"}}},

    /* Signals, as the job got them or as a shell or a launcher reports them */
    {"killed",
     REPORTED("SIGKILL", "9", "Killed(?! \\w)"),
     SIGKILL,
     .cause = "a process got a SIGKILL that chipq did not send; the kernel sends one when memory "
              "runs out",
     {{ANY_JOB,
       "look in dmesg for a kill for lack of memory; if there is one, use fewer data loaders, or "
       "ask for enough with `--memory SIZE`"}}},
    {"bus-error",
     REPORTED("SIGBUS", "7", "Bus error"),
     SIGBUS,
     .cause =
         "a bus error, which comes of full shared memory or of a mapped file that was cut short",
     {{HAS_OWN_SHM, "submit it with a larger `--shm-size`"},
      {ANY_JOB,
       "see `df -h /dev/shm`, and whether its data or libraries were replaced while it ran"}}},
    {"illegal-instruction",
     REPORTED("SIGILL", "4", "Illegal instruction"),
     SIGILL,
     .cause = "it ran an instruction that this CPU lacks, as a build for AVX does on one without",
     {{ANY_JOB,
       "use a build for this CPU; `--env PYTHONFAULTHANDLER=1` shows which library it was"}}},
    {"segmentation-fault",
     REPORTED("SIGSEGV", "11", "Segmentation fault"),
     SIGSEGV,
     .cause = "native code crashed",
     {{ANY_JOB, "submit it with `--env PYTHONFAULTHANDLER=1`, to see where"}}},
    {0},
};

const KnownFailure failure_of_peer = {
    "peer-failed",
    .cause = "rank {rank} raised an error of its own, and the others then lost it",
    {{ANY_JOB, "see `chipq logs --rank {rank} {job}`"}},
};

const KnownFailure failure_left_out = {
    "left-out",
    .cause = "{path} was left out of the job's copy, as is what git or a .chipqignore ignores, and "
             "what may hold secrets",
    {{HAS_LINKS, "submit it again with `--link {path}`"},
     {IN_CONTAINER, "give it to the container with `--mount`, or have it copied with `!PATH` in "
                    ".chipqignore, and submit again"},
     {ANY_JOB,
      "have it sent with `!PATH` in .chipqignore, and submit again; keep large data on the "
      "hosts or in a bucket"}},
};

const KnownFailure failure_outside_copy = {
    "outside-copy",
    .cause = "{path} is beside the directory that was copied, and so is not there for the job",
    {{HAS_LINKS, "name it by its absolute path, and submit again"},
     {IN_CONTAINER, "give it to the container with `--mount`, and submit again"},
     {ANY_JOB,
      "put it on the hosts or in a bucket, or give `--working-dir` the directory that has both"}},
};
