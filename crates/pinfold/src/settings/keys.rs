//! Every setting. A key widens the policy unless its entry here says that it restricts.

use crate::toolbox::BUILT_IN_TOOLS;

use crate::settings::key::Key;
use crate::settings::key::Kind::{
    Choice, CommandRule, Count, Dollars, Header, Hooks, Host, Model, Path, Port, Price, RefPattern,
    Secret, Servers, Size, Sources, Subset, Switch, Text, Times, Variable,
};
use crate::settings::key::Restricts::{Always, WhenLess, WhenOff, WhenOn};

/// Defines a static for each key, and `ALL`, which lists them.
macro_rules! keys {
    ($($name:ident = $key:expr;)*) => {
        $(pub(crate) static $name: Key = $key;)*
        pub(crate) static ALL: &[&Key] = &[$(&$name),*];
    };
}
pub(crate) use keys;

const MODES: &[&str] = &["plan", "create", "chug"];
const BACKENDS: &[&str] = &["auto", "namespaces", "landlock", "seatbelt"];

keys! {
    WORKSPACE = Key::one("workspace", Path, "The folder to work in, by default the current one")
        .flag("workspace", "DIR").var("WORKSPACE_ROOT").users_own();
    DRAFT = Key::one("draft", Text, "Work in this fork of the workspace, which is made on first use")
        .flag("draft", "NAME").users_own();
    CONFIG_ROOT = Key::one("config_root", Path, "Replaces <workspace>/.pinfold, for settings and history")
        .flag("config-root", "DIR").otherwise("<workspace>/.pinfold").users_own();
    STATE_DIR = Key::one("state_dir", Path, "Where history is kept, when not in the config root")
        .otherwise("the config root");
    MODE = Key::limit("mode", Choice(MODES), "plan only reads, create asks before it changes anything, chug never asks")
        .flag("mode", "MODE").otherwise("create for the agent, else chug");
    READ_ONLY = Key::one("read_only", Switch, "Offer only the reading tools; with exec, make no root writable")
        .switch("read-only").var("READ_ONLY").default("false").restricts(WhenOn);
    TOOLS = Key::one("tools", Subset(&BUILT_IN_TOOLS), "Offer only these built-in tools")
        .flag("tools", "A,B").negation("no-tools", "Offer no built-in tools").otherwise("all").restricts(WhenLess);

    MODEL = Key::one("model", Model, "The model, such as ollama/NAME or anthropic/NAME")
        .flag("model", "PROVIDER/NAME").for_agent();
    BASE_URL = Key::one("base_url", Text, "The address of the model's API, with or without /v1")
        .flag("base-url", "URL").otherwise("the provider's").for_agent();
    PRICE = Key::one("price", Price, "The model's price in USD per million tokens, over the catalog")
        .flag("price", "IN,OUT[,CACHE_READ[,CACHE_WRITE]]").otherwise("the catalog's").for_agent();
    PRICE_CATALOG = Key::one("price_catalog", Path, "A newer price catalog, in the format of genai-prices")
        .flag("price-catalog", "FILE").otherwise("the built-in one").for_agent();
    CONTEXT_WINDOW = Key::one("context_window", Count, "The model's context window in tokens, over the catalog")
        .flag("context-window", "TOKENS").otherwise("the catalog's").for_agent();
    MAX_OUTPUT_TOKENS = Key::one("max_output_tokens", Count, "The most tokens in one reply of the model")
        .flag("max-output-tokens", "TOKENS").otherwise("chosen for the model").for_agent();
    REASONING_EFFORT = Key::one("reasoning_effort", Text, "How hard the model thinks, such as low, medium or high")
        .flag("reasoning-effort", "LEVEL").otherwise("the provider's").for_agent();
    MODEL_HEADERS = Key::list("model_headers", Header, "Add a header to each request to the model")
        .flag("model-header", "NAME:VALUE").for_agent();
    MAX_RETRIES = Key::one("max_retries", Times, "How often a failed request to the model is sent again")
        .flag("max-retries", "N").default("5").for_agent();
    STALL_TIMEOUT_MS = Key::one("stall_timeout_ms", Count, "How long the model's server may stay silent")
        .flag("stall-timeout-ms", "N").otherwise("5 minutes, or 30 on this machine").for_agent();
    MAX_COST = Key::limit("max_cost", Dollars, "The most that a session may spend, child agents included")
        .flag("max-cost", "USD").for_agent();
    MAX_TURNS = Key::limit("max_turns", Count, "The most requests that a session may send to the model")
        .flag("max-turns", "N").for_agent();
    RESUME = Key::one("resume", Text, "Go on with a stored session")
        .flag("resume", "ID").for_agent().users_own();
    CONTINUE = Key::permission("continue", "Go on with the latest stored session")
        .switch("continue").for_agent().users_own();

    READ_ROOTS = Key::list("sandbox.read_roots", Path, "Make a path readable")
        .flag("read-root", "PATH");
    WRITABLE_ROOTS = Key::list("sandbox.writable_roots", Path, "Make a path readable and writable")
        .flag("writable-root", "PATH");
    HIDDEN = Key::list("sandbox.hidden", Path, "Make a path neither readable nor writable; it need not exist")
        .flag("hide", "PATH").restricts(Always);
    READ_ONLY_PATHS = Key::list("sandbox.read_only", Path, "Keep a path from being written; it need not exist")
        .flag("read-only-path", "PATH").restricts(Always);
    UNPROTECT = Key::list("sandbox.unprotect", Path, "Lift the built-in protection of a path, such as .envrc")
        .flag("unprotect", "PATH");
    ALLOW_OUTSIDE_WORKSPACE = Key::permission("sandbox.allow_outside_workspace", "Let the file tools leave the roots; hidden and read-only paths still hold")
        .switch("allow-outside-workspace").var("ALLOW_OUTSIDE_WORKSPACE");
    WHOLE_REPOSITORY = Key::permission("sandbox.whole_repository", "Where the workspace is part of a git repository, make the rest readable and let git commit")
        .switch("whole-repository");
    SIGN_COMMITS = Key::permission("sandbox.sign_commits", "Have the host sign commits and tags, as your global git config says")
        .switch("sign-commits");
    UNSIGNED_COMMITS = Key::permission("sandbox.unsigned_commits", "Leave commits and tags unsigned, although git is set to sign them")
        .switch("unsigned-commits");
    ENV = Key::list("sandbox.env", Variable, "Pass a variable to commands, or set it, whatever the filter says")
        .flag("env", "NAME[=VALUE]");
    ENV_ALLOW_LIST = Key::one("sandbox.env_allow_list", Subset(&[]), "Let commands inherit only these variables, and essentials such as PATH")
        .flag("env-allow-list", "A,B").otherwise("all but secrets").restricts(WhenLess);
    REVEAL = Key::list("sandbox.reveal", Text, "Show a masked secret by its name, or those of a file or folder")
        .flag("reveal", "NAME|PATH");
    ALLOW_HOSTS = Key::list("sandbox.allow_hosts", Host, "Open a network destination: HOST[:PORT], *.DOMAIN or @PRESET; or only some requests, as in 'GET HOST/PATH/**'")
        .flag("allow-host", "HOST[:PORT]");
    SECRETS = Key::list("sandbox.secrets", Secret, "Let commands use a secret with one host and never see it; or @npm, @pypi, @cargo, @maven, @git, @github")
        .flag("secret", "NAME@HOST[:PORT]");
    ALLOW_PUSH = Key::list("sandbox.allow_push", RefPattern, "With --secret @git or @github, allow pushes to these branches, such as 'agent/*'")
        .flag("allow-push", "PATTERN");
    PUBLISH = Key::list("sandbox.publish", Port, "Let the host's loopback reach this port in the sandbox")
        .flag("publish", "PORT");
    ALLOW_SOCKETS = Key::list("sandbox.allow_sockets", Path, "Let commands connect to a unix socket of the host")
        .flag("allow-socket", "PATH");
    SSH_AGENT = Key::permission("sandbox.ssh_agent", "Let commands use your ssh agent")
        .switch("ssh-agent");
    ALLOW_LOOPBACK = Key::permission("sandbox.allow_loopback", "On macOS, let commands bind local TCP servers")
        .switch("allow-loopback");
    UNRESTRICTED_NETWORK = Key::permission("sandbox.unrestricted_network", "Give commands the host's network; file rules are unchanged")
        .switch("unrestricted-network");
    ALLOW_USER_NAMESPACES = Key::permission("sandbox.allow_user_namespaces", "Let commands create user namespaces, as browsers do")
        .switch("allow-user-namespaces");
    THROWAWAY_HOME = Key::one("sandbox.throwaway_home", Switch, "Give commands a home that ends with the sandbox")
        .switch("throwaway-home").restricts(WhenOn);
    SESSION_EXEC = Key::one("sandbox.session_exec", Switch, "Let commands share $TMPDIR, jobs and loopback")
        .switch("session-exec").negation("no-session-exec", "Give each command a sandbox of its own").restricts(WhenOff);
    SANDBOX = Key::one("sandbox.enabled", Switch, "Run commands in the sandbox")
        .negation("no-sandbox", "Run commands with your own permissions").default("true").restricts(WhenOn);
    BACKEND = Key::one("sandbox.backend", Choice(BACKENDS), "The mechanism that confines commands")
        .flag("backend", "NAME").default("auto");
    ACCEPT_LOSS = Key::list("sandbox.accept_loss", Text, "Promises, as `pinfold doctor` names them, that this machine may break")
        .users_own();
    MAX_MEMORY = Key::limit("sandbox.max_memory", Size, "Limit the memory of commands, such as 2G")
        .flag("max-memory", "SIZE");
    MAX_PROCESSES = Key::limit("sandbox.max_processes", Count, "Limit the number of processes")
        .flag("max-processes", "N");
    MAX_TEMP = Key::limit("sandbox.max_temp", Size, "Limit the temporary space of commands")
        .flag("max-temp", "SIZE").default("8G");

    UNDO = Key::one("undo.enabled", Switch, "Keep what commands and tools destroy, for `pinfold undo`")
        .negation("no-undo", "Keep nothing for undo").default("true").restricts(WhenOn);
    UNDO_MAX_FILE_BYTES = Key::one("undo.max_file_bytes", Size, "The largest file that undo keeps when it is written in place")
        .default("1G");
    UNDO_MAX_BYTES = Key::one("undo.max_bytes", Size, "The size past which a workspace's steps go, once they are a day old")
        .default("5G");
    UNDO_MAX_DAYS = Key::one("undo.max_days", Count, "How many days steps are kept for")
        .default("14");

    ALLOW_COMMANDS = Key::list("commands.allow", CommandRule, "Run commands that start with these words without asking")
        .flag("allow-command", "RULE");
    DENY_COMMANDS = Key::list("commands.deny", CommandRule, "Refuse commands that start with these words")
        .flag("deny-command", "RULE").restricts(Always);
    PLAN_COMMANDS = Key::permission("commands.in_plan", "Let Plan mode run the commands that need no yes, such as git log, sealed")
        .switch("plan-commands");

    APPROVE_WRITES = Key::permission("approvals.workspace_writes", "In Create mode, write in the workspace without asking");
    APPROVE_TOOLS = Key::list("approvals.tools", Text, "In Create mode, run these custom or MCP tools without asking");

    MAX_OUTPUT_LINES = Key::limit("limits.max_output_lines", Count, "The most lines in a tool's result")
        .flag("max-output-lines", "N").var("MAX_OUTPUT_LINES").default("2000");
    MAX_OUTPUT_BYTES = Key::limit("limits.max_output_bytes", Size, "The most bytes in a tool's result")
        .flag("max-output-bytes", "N").var("MAX_OUTPUT_BYTES").default("50000");
    MAX_FILE_BYTES = Key::limit("limits.max_file_bytes", Size, "The largest file to edit or write")
        .flag("max-file-bytes", "N").var("MAX_FILE_BYTES").default("20000000");
    BASH_TIMEOUT_MS = Key::limit("limits.bash_timeout_ms", Count, "How long a command may run when its call does not say")
        .flag("bash-timeout-ms", "N").var("BASH_TIMEOUT_MS").default("120000");
    BASH_TIMEOUT_MAX_MS = Key::limit("limits.bash_timeout_max_ms", Count, "The longest timeout that a call may ask for")
        .flag("bash-timeout-max-ms", "N").var("BASH_TIMEOUT_MAX_MS").default("600000");

    SECRET_SOURCES = Key::list("secret_sources", Sources, "Where the values of secrets come from, by name");

    HOOKS = Key::list("hooks", Hooks, "Commands that are consulted around tool calls and at the end of a turn, by name");

    MCP_SERVERS = Key::list("mcp_servers", Servers, "MCP servers whose tools the agent gets, by name")
        .for_agent();
}
