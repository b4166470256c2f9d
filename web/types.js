// Types that every module may use. Only tsc reads this file; it is not served.

// What the server sends. docs/api.md explains the members.

/** @typedef {string | {base64: string}} Bytes */
/** @typedef {"queued" | "starting" | "running" | "succeeded" | "failed" | "stopped"} State */

/**
 * @typedef {{commit: ?string, branch: ?string, dirty: boolean}} Code
 * @typedef {{root?: Bytes, changes?: Bytes[], patch?: ?Bytes, patch_is_partial?: boolean}} Changes
 * @typedef {{id: number, name: ?string, state: string, any_ending: boolean}} RelatedJob
 */

/**
 * @typedef {object} Attempt
 * @property {number} number
 * @property {string} reason
 * @property {?string} phase
 * @property {?string} cause
 * @property {?number} exit_code
 * @property {?number} failed_rank
 * @property {?number} started_at
 * @property {?number} ended_at
 * @property {string[]} devices
 * @property {string[]} notes
 * @property {Bytes[]} logs
 * @property {?Bytes} evidence
 * @property {?string} runtime
 * @property {?string} image_id
 * @property {?(Code & {changed: boolean})} code
 * @property {?{context?: string, namespace?: string, address?: string, job: string, id?: string, nodes?: string[], hosts?: string[]}} cluster
 */

/**
 * @typedef {Record<Exclude<State, "starting">, number>} Counts
 * @typedef {{name: string, values: ?{value: string, counts: Counts}[]}} Parameter
 * @typedef {{size: number, max_running: ?number, counts: Counts, parameters?: Parameter[]}} Sweep
 * @typedef {{sweep: number, index: number, values: Record<string, string>}} Member
 * @typedef {{silent: number, working: ?boolean, idle: ?number}} Activity
 */

/**
 * @typedef {object} Job
 * @property {number} id
 * @property {string} name
 * @property {?string} submission_id
 * @property {State} state
 * @property {string} reason
 * @property {?string} remedy
 * @property {string} command_line
 * @property {string} user
 * @property {boolean} shared
 * @property {boolean} private
 * @property {string} pool
 * @property {boolean} remote
 * @property {number} hosts
 * @property {number} priority
 * @property {boolean} held
 * @property {boolean} preemptible
 * @property {boolean} interactive
 * @property {Record<string, number>} resources
 * @property {number} submitted_at
 * @property {?number} ended_at
 * @property {?number} exit_code
 * @property {number} retries_used
 * @property {?string} retry_warning
 * @property {number} preemptions
 * @property {?Bytes} job_dir
 * @property {?Bytes} not_uploaded
 * @property {?string} tpu_name
 * @property {?Sweep} sweep
 * @property {?Member} member
 * @property {Attempt[]} attempts
 */

/**
 * @typedef {object} Diagnosis
 * @property {string} kind
 * @property {string} cause
 * @property {string} cure
 * @property {?string} line
 * @property {number} rank
 * @property {string[]} last_lines
 */

/**
 * @typedef {object} JobDetails
 * @property {string[]} details
 * @property {(?string)[]} detail_kinds
 * @property {boolean} remedy_is_log
 * @property {string[]} last_lines
 * @property {?Activity} activity
 * @property {?Diagnosis} diagnosis
 * @property {?string} progress
 * @property {?Bytes} directory
 * @property {?string} snapshot
 * @property {Bytes[]} env_files
 * @property {?(Code & Changes)} code
 * @property {?{job: number, resume: boolean}} rerun
 * @property {RelatedJob[]} prerequisites
 * @property {RelatedJob[]} followers
 * @property {Record<string, string>} limits
 * @property {?{error: ?string, log: ?Bytes, last_lines: string[]}} notification
 * @property {Record<string, any>} spec
 *
 * @typedef {Job & JobDetails} FullJob
 */

/**
 * @typedef {{jobs: {id: number, name: string, share: number}[], outside: ?string, drained: boolean}} Use
 * @typedef {{number: string, id: string, model: string} & Use} Device
 * @typedef {{used: number, total: number, free: number, devices: Device[]}} Stock
 *
 * @typedef {object} Host
 * @property {string} name
 * @property {string} state
 * @property {Record<string, Stock>} resources
 * @property {{id: number, name: string}[]} jobs
 * @property {Record<string, string>} problems
 * @property {Record<string, string>} notes
 * @property {?Problem} trouble
 *
 * @typedef {object} Pool
 * @property {string} name
 * @property {string} engine
 * @property {number} [unplaced]
 * @property {number} [max_unplaced]
 * @property {Host[]} [hosts]
 * @property {?Problem} [trouble]
 *
 * @typedef {object} Status
 * @property {Record<string, Stock>} resources
 * @property {Pool[]} pools
 * @property {Counts} jobs
 * @property {Record<string, string>} problems
 * @property {Record<string, string>} notes
 * @property {{description: string}[]} drains
 * @property {?string} trouble
 */

/**
 * @typedef {Record<"results" | "logs" | "code" | "total", number>} Sizes
 * @typedef {{id: number, name: ?string, state: string, paths: Bytes[]} & Sizes} JobSpace
 * @typedef {{jobs: JobSpace[], totals: Sizes & {other: number}}} Space
 */

/**
 * @typedef {object} Selector
 * @property {true} [all]
 * @property {string[]} [state]
 * @property {string} [name]
 * @property {number} [older_than]
 * @property {string[]} [where]
 * @property {number} [within]
 */

/** @typedef {{message: string, remedy?: ?string}} Problem */

/**
 * A line of a stream. A `log` event comes with its `bytes`.
 * @typedef {{event: string, [member: string]: any}} StreamEvent
 */

// The page's own.

/**
 * @typedef {{tag: string, props: Record<string, any>, children: Child[]}} Tree
 * @typedef {Tree | Node | string | number | boolean | null | undefined} Leaf
 * @typedef {Leaf | Array<Leaf | Array<Leaf | Leaf[]>>} Child
 */

/** @typedef {{page: string, job: string, params: URLSearchParams}} Route */

/**
 * @typedef {object} App What a page may ask for.
 * @property {() => void} redraw
 * @property {() => void} reload Gives up the request in flight, and loads the page anew.
 *
 * @typedef {object} Page
 * @property {(params: URLSearchParams) => void} navigate Takes the link's parameters.
 * @property {(signal: AbortSignal) => Promise<void>} load
 * @property {(status: Status) => Child} view Called only after a load has succeeded.
 * @property {(status: Status) => string} title Likewise.
 * @property {() => void} [tick] Called every second while it is in view.
 * @property {() => void} [close]
 * @property {import("./selection.js").Selection} [selection]
 */
