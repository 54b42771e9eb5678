//! Finding a profile and its program, and bad input.

use super::{AGENT, AGENTS, Agents};

const OWN: &str = ".config/pinfold/agents/own.toml";

#[test]
fn each_built_in_profile_starts_its_agent_with_nothing_held_or_said() {
    let user = Agents::new("--backend=auto");
    for agent in AGENTS {
        let ran = user
            .wrap(agent, "grep -rlsF 'pinfold grant' ~; exit 7")
            .exited(7);
        assert_eq!(
            (ran.stdout.lines().count(), &*ran.stderr),
            (1, ""),
            "{agent}"
        );
    }
}

#[test]
fn a_user_extends_a_profile_or_adds_one() {
    let user = Agents::new("--backend=auto");
    let more = "\u{feff}arguments = ['--more']\r\nsetup = ['~/.codex/own']\r\n";
    user.keep(".config/pinfold/agents/codex.toml", more);
    user.keep(".codex/own", "seen");
    user.keep(
        OWN,
        "extends = 'codex'\nprogram = '~/tools/mine'\nvariables.A = 'set'",
    );
    user.install("tools/mine", AGENT);
    let ran = user.wrap("own", "echo $0 $A; printf '%s ' \"$@\" $(cat ~/.codex/own)");
    let ran = ran.exited(0).printed("tools/mine set").printed(" seen ");
    ran.printed("danger-full-access").printed(" --more echo");
}

#[test]
fn an_unknown_or_missing_agent_exits_2_and_says_what_there_is() {
    let mut user = Agents::new("--backend=auto");
    user.keep(OWN, "program = 'no-such-agent'");
    for name in ["nobody", "../config", "providers", ""] {
        let ran = user.wrap(name, "true").exited(2);
        ran.said("goose, opencode, own, pi");
    }
    let ran = user.wrap("own", "true").exited(2);
    ran.said("/usr/bin/no-such-agent");

    // Neither the project nor the private home supplies the program.
    let planted = user.install("../workspace/bin/no-such-agent", AGENT);
    let install = "cp bin/no-such-agent ~/.installs/bin";
    user.wrap("pi", install).exited(0);
    user.variables[0].1 += &format!(":{}", planted.parent().unwrap().display());
    user.wrap("own", "true").exited(2);
    user.install("bin/no-such-agent", AGENT);
    user.wrap("own", "true").exited(0);
}

#[test]
fn a_broken_profile_names_its_line() {
    let user = Agents::new("--backend=auto");
    for (text, said) in [
        ("\nsetup = [", "own.toml:2: "),
        ("\n\nsetpu = []", "own.toml:3: setpu: unknown field"),
        ("setup = [\n'~/a',\n'~/../b']", "own.toml:3: setup[1]"),
        ("setup = ['/etc']", "must start with `~/`"),
        ("\nhosts = ['a b c']", "own.toml:2: hosts[0]"),
        ("\n[[history]]\npath = 1", "own.toml:3: history[0].path"),
        ("\nextends = 'own'", "own.toml:2: \"own\" is no profile"),
    ] {
        user.keep(OWN, text);
        user.wrap("own", "true").exited(2).said(said);
    }
}
