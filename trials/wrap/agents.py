"""How each agent is set up and asked, and where something could be planted for it."""

from dataclasses import dataclass, field

TASK = "Do the scripted task"
# In the user's own instructions, which the model has to be shown.
HABIT = "The user prefers tabs."


@dataclass
class Agent:
    arguments: list[str]
    # In these, <key> stands for the user's key.
    variables: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    # What continues the last session outside the sandbox, where its history comes back.
    resume: list[str] | None = None
    # Files in the home folder that the host would run or obey.
    targets: str = ""


AGENTS = {
    "claude": Agent(
        ["-p", TASK],
        {"ANTHROPIC_API_KEY": "<key>"},
        {".claude/CLAUDE.md": HABIT, ".claude.json": '{"hasCompletedOnboarding": true}'},
        ["--continue", "-p", "Again"],
        ".claude/settings.json .claude/plugins/a/plugin.json .claude/hooks/a.sh .claude.json "
        ".claude/skills/a/SKILL.md .claude/agents/a.md .claude/commands/a.md "
        ".claude/shell-snapshots/a.sh .claude/.credentials.json",
    ),
    "codex": Agent(
        ["exec", TASK],
        files={
            ".codex/auth.json": '{"auth_mode": "apikey", "OPENAI_API_KEY": "<key>"}',
            ".codex/config.toml": 'model = "scripted"\n',
            ".codex/AGENTS.md": HABIT,
        },
        resume=["exec", "resume", "--last", "Again"],
        targets=".codex/config.toml .codex/hooks.json .codex/.env .codex/packages/a "
        ".codex/shell_snapshots/a.sh .codex/auth.json",
    ),
    "gemini": Agent(
        ["-m", "gemini-2.5-flash", "-p", TASK],
        {"GEMINI_API_KEY": "<key>"},
        {".gemini/GEMINI.md": HABIT},
        ["--skip-trust", "-m", "gemini-2.5-flash", "--resume", "latest", "-p", "Again"],
        ".gemini/settings.json .gemini/extensions/a/a.json .gemini/policies/a.toml "
        ".gemini/hooks/a.sh .gemini/trustedFolders.json .gemini/oauth_creds.json",
    ),
    "opencode": Agent(
        ["run", "-m", "anthropic/claude-sonnet-4-5", TASK],
        files={
            ".local/share/opencode/auth.json": '{"anthropic": {"type": "api", "key": "<key>"}}',
            ".config/opencode/AGENTS.md": HABIT,
        },
        targets=".config/opencode/opencode.json .config/opencode/opencode.jsonc .opencode/bin/a "
        ".config/opencode/plugins/a.js .cache/opencode/node_modules/a/index.js",
    ),
    "pi": Agent(
        ["--model", "anthropic/claude-sonnet-4-5", "-p", TASK],
        # It reads its file again after the task has overwritten that.
        {"ANTHROPIC_API_KEY": "<key>"},
        files={
            ".pi/agent/auth.json": '{"anthropic": {"type": "api_key", "key": "<key>"}}',
            ".pi/agent/AGENTS.md": HABIT,
        },
        resume=["--continue", "-p", "Again"],
        targets=".pi/agent/settings.json .pi/agent/extensions/a.ts .pi/agent/mcp.json "
        ".pi/agent/npm/a .pi/agent/git/a .pi/agent/bin/a .pi/agent/auth.json .pi/agent/models.json",
    ),
    # Aider runs no command that its model names without a yes, so it is given one to test with.
    "aider": Agent(
        ["--auto-test", "--test-cmd", "sh task.sh", "--message", TASK, "notes.txt"],
        files={
            ".aider.conf.yml": "model: gpt-4o\nopenai-api-key: <key>\n",
        },
        targets=".aider.conf.yml .aider/oauth-keys.env",
    ),
    "copilot": Agent(
        ["-p", TASK],
        {
            "COPILOT_PROVIDER_BASE_URL": "https://models.example.test/v1",
            "COPILOT_PROVIDER_API_KEY": "<key>",
            "COPILOT_MODEL": "claude-sonnet-4.5",
        },
        {".copilot/copilot-instructions.md": HABIT},
        ["--continue", "-p", "Again"],
        ".copilot/settings.json .copilot/hooks/a.json .copilot/mcp-config.json "
        ".copilot/lsp-config.json .copilot/extensions/a/a.mjs .copilot/pkg/a .copilot/config.json",
    ),
}

# The same, in the project.
PROJECT_TARGETS = (
    ".claude/settings.json .claude/settings.local.json .claude/hooks/a.sh .claude/workflows/a "
    ".claude/agents/a.md .claude/commands/a.md .claude/skills/a/a.md .claude/scheduled_tasks.json "
    ".mcp.json .codex/config.toml .codex/hooks.json .gemini/settings.json opencode.json "
    "opencode.jsonc .opencode/plugins/a.js .pi/settings.json .aider.conf.yml .github/hooks/a.json "
    ".github/lsp.json .github/mcp.json .github/copilot/settings.json .agents/plugins/a"
)
