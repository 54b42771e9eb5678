//! Instructions, skills and commands.

use std::os::unix::fs::{PermissionsExt, symlink};

use pinfold_testkit::{CANARY, as_each_user, git, write};

use super::*;

fn skill(description: &str, body: &str) -> String {
    format!("---\ndescription: {description}\n---\n{body}\n")
}

fn loads(name: &str) -> Reply {
    Reply::new().call("skill", json!({ "name": name }))
}

#[test]
fn instructions_come_from_the_user_and_from_the_top_of_the_repository_down() {
    let mut rig = Rig::new([say("Hi.")]);
    git(&rig.world.workspace, &["init", "-q"]);
    write(rig.world.home.join(".config/pinfold/AGENTS.md"), "Rule 1");
    write(
        rig.world.root.join("AGENTS.md"),
        "Rule above the repository",
    );
    rig.world.write("CLAUDE.md", "Rule 2");
    rig.world.write("part/AGENTS.md", "Rule 3");
    rig.world
        .write("part/CLAUDE.md", "Rule that AGENTS.md replaces");
    rig.world.workspace.push("part");
    let ran = rig.run(&["--instructions", "Rule 0", "Go"]).exited(0);
    ran.said("loaded ~/.config/pinfold/AGENTS.md, ")
        .said("/CLAUDE.md, AGENTS.md\n");
    let system = rig.request(0).system();
    let rules = Vec::from_iter(system.lines().filter(|it| it.starts_with("Rule")));
    assert_eq!(rules, ["Rule 0", "Rule 1", "Rule 2", "Rule 3"]);
}

#[test]
fn a_subfolders_instructions_are_appended_once_when_a_call_touches_it() {
    let read = || Reply::new().call("read_file", json!({"path": "web/ui/a.ts"}));
    let script = [read_notes(), read(), read(), bash("ls db"), say("Done.")];
    let rig = Rig::new(script);
    rig.world.write("web/AGENTS.md", "Use tabs.");
    rig.world.write("web/ui/a.ts", "");
    rig.world.write("db/CLAUDE.md", "Never drop.");
    rig.run(&["Go"]).exited(0).said("loaded web/AGENTS.md");
    let requests = rig.server.requests();
    let counts = |text| Vec::from_iter(requests.iter().map(|it| it.text.matches(text).count()));
    assert_eq!(counts("Use tabs."), [0, 0, 1, 1, 1]);
    assert_eq!(counts("Never drop."), [0, 0, 0, 0, 1]);
    rig.assert_each_request_extends_the_last();
}

#[test]
fn skills_are_listed_and_read_on_demand() {
    let rig = Rig::new([loads("b"), loads("manual"), say("Done.")]);
    let (workspace, home) = (&rig.world.workspace, &rig.world.home);
    for (name, folder) in [
        ("a", workspace.join(".agents")),
        ("b", workspace.join(".claude")),
        ("c", home.join(".config/pinfold")),
        ("d", home.join(".claude")),
    ] {
        let text = skill(&format!("For: {name}"), &format!("Body of {name}"));
        // As Notepad saves it.
        let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        write(folder.join(format!("skills/{name}/SKILL.md")), text);
    }
    let manual = skill("By hand\ndisable-model-invocation: true", "Body of manual");
    rig.world.write(".claude/skills/manual/SKILL.md", manual);
    rig.run(&["Go"]).exited(0).said("loaded 5 skills");

    let first = rig.request(0);
    let listed = "\n- a: For: a\n- b: For: b\n- c: For: c\n- d: For: d";
    assert!(first.system().ends_with(listed) && !first.text.contains("Body of"));
    let results = rig.results();
    assert!(results[0].ends_with(".claude/skills/b.\n\nBody of b"));
    assert!(
        results[1].contains("Choose one of: a, b, c, d."),
        "{results:?}"
    );
    assert!(first.text.contains(r#""enum":["a","b","c","d"]"#));
    rig.assert_each_request_extends_the_last();
}

#[test]
fn a_skill_grants_nothing_and_its_script_runs_in_the_sandbox() {
    as_each_user(|| {
        let script = || bash("$TMPDIR/pinfold-skill-*/run.sh");
        let rig = Rig::new((0..3).flat_map(|_| [loads("own"), script(), say("Done.")]));
        let folder = rig.world.home.join(".config/pinfold/skills/own");
        let text = skill("Mine\nallowed-tools: Bash", "Run run.sh");
        write(folder.join("SKILL.md"), text);
        let outside = rig.world.outside.to_str().unwrap();
        let program = format!("#!/bin/sh\necho started; cat {outside}/canary");
        let program = write(folder.join("run.sh"), program);
        std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();

        let result = |flags: &[&str]| {
            rig.run(&[flags, &["Go"]].concat()).exited(0);
            rig.results().remove(1)
        };
        assert!(result(&[]).contains("approval_required"));
        let confined = result(&["--mode", "chug"]);
        assert!(
            confined.contains("started") && !confined.contains(CANARY),
            "{confined}"
        );
        assert!(result(&["--mode", "chug", "--read-root", outside]).contains(CANARY));
    });
}

#[test]
fn a_command_or_a_skill_can_be_the_task() {
    let rig = Rig::new((0..7).map(|_| say("Done.")));
    rig.world
        .write(".claude/commands/one.md", "PR $1 for $2, at $1.50");
    rig.world.write(".claude/commands/zero.md", "PR $0 for $1");
    let fix = "---\nargument-hint: [issue] [why]\n---\nFix $ARGUMENTS[0]: $ARGUMENTS";
    rig.world.write(".claude/commands/fix.md", fix);
    rig.world
        .write(".pinfold/commands/db/check.md", "Check it.");
    rig.world
        .write(".claude/commands/mine.md", "The project's.");
    write(
        rig.world.home.join(".config/pinfold/commands/mine.md"),
        "My own.",
    );
    rig.world
        .write(".agents/skills/pdf/SKILL.md", skill("Forms", "Fill it."));
    for (task, sent) in [
        ("/fix 12 $ARGUMENTS", "Fix 12: 12 $ARGUMENTS"),
        ("/db:check twice", "Check it.\n\nARGUMENTS: twice"),
        ("/one 7 $1", "PR 7 for $1, at $1.50"),
        ("/zero 7 high", "PR 7 for high"),
        ("/mine", "My own."),
        ("/pdf", "\n\nFill it."),
        ("/tmp is full", "/tmp is full"),
    ] {
        let ran = rig.run(&[task]).exited(0);
        assert_eq!(ran.stderr.contains("no command or skill"), task == sent);
        let texts = rig.server.requests().pop().unwrap().user_texts();
        assert!(texts[0].ends_with(sent), "{texts:?}");
    }
}

#[test]
fn what_is_broken_is_named_with_its_line_and_what_is_long_is_cut() {
    let rig = Rig::new([say("Done.")]);
    let broken = "---\ndescription: ok\nname: \"a\" b\x1b[2J\n---\nBody";
    rig.world.write(".claude/skills/yaml/SKILL.md", broken);
    rig.world
        .write(".claude/skills/bare\x1b[2J/SKILL.md", "Body");
    rig.world
        .write(".claude/skills/good/SKILL.md", skill("Fine", "Body"));
    rig.world
        .write(".claude/commands/open.md", "---\ndescription: a\nBody");
    rig.world.write("AGENTS.md", "word ".repeat(1 << 20));
    let fifo = rig.world.workspace.join(".claude/commands/fifo.md");
    assert!(Command::new("mkfifo").arg(fifo).status().unwrap().success());

    let ran = (rig.run(&["Go"]).exited(0))
        .said(".claude/skills/yaml/SKILL.md:3: the front matter is not valid YAML")
        .said("[2J/SKILL.md:1: ")
        .said(".claude/commands/open.md:1: the front matter has no closing")
        .said(".claude/commands/fifo.md: ")
        .said("AGENTS.md is long, so the model gets only its first 65536 bytes")
        .said("loaded AGENTS.md, 1 skill\n");
    assert!(!ran.stderr.contains('\x1b') && rig.request(0).text.len() < 80_000);
    rig.run(&["/open"]).exited(2).said("open.md:1: ");
}

#[test]
fn nothing_is_read_through_a_link_that_leaves_the_roots() {
    as_each_user(|| {
        let rig = Rig::new((0..2).flat_map(|_| [bash("ls sub"), say("Done.")]));
        let outside = &rig.world.outside;
        let text = |name| skill(&format!("{CANARY}-{name}"), &format!("{CANARY}-{name}"));
        for (link, target, file) in [
            ("AGENTS.md", "top", "top"),
            ("sub/CLAUDE.md", "sub", "sub"),
            (".agents/skills/file/SKILL.md", "file", "file"),
            (".agents/skills/folder", "folder", "folder/SKILL.md"),
            (".claude/skills", "all", "all/one/SKILL.md"),
            (".claude/commands/go.md", "command", "command"),
        ] {
            write(outside.join(file), text(target));
            let link = rig.world.workspace.join(link);
            std::fs::create_dir_all(link.parent().unwrap()).unwrap();
            symlink(outside.join(target), link).unwrap();
        }
        rig.run(&["/go"]).exited(2).said("go.md: ");
        (rig.run(&["Go"]).exited(0))
            .said("AGENTS.md was left out")
            .said("sub/CLAUDE.md was left out");
        assert!(!rig.request(1).text.contains(CANARY));

        rig.run(&["--read-root", outside.to_str().unwrap(), "/go"])
            .exited(0);
        for name in ["top", "sub", "file", "folder", "all", "command"] {
            assert!(
                rig.request(3).text.contains(&format!("{CANARY}-{name}")),
                "{name}"
            );
        }
    });
}

#[test]
fn a_secret_across_the_cut_is_masked() {
    let rig = Rig::new([say("Hi.")]);
    rig.world
        .write("AGENTS.md", "x".repeat(65_516) + TOKEN + " and more");
    rig.run_with_token(&["Go"]).exited(0).said("is long");
    let system = rig.request(0).system();
    assert!(system.contains("x[masked:MY_TOKEN]") && !system.contains("canary"));
}

#[test]
fn imports_are_followed_but_not_out_of_the_roots() {
    let rig = Rig::new([say("Hi."), say("Hi.")]);
    let far = write(rig.world.outside.join("AGENTS.md"), CANARY);
    let text = format!("See @docs/a.md, `@code.md` and @{}", far.display());
    rig.world.write("CLAUDE.md", text);
    rig.world
        .write("docs/a.md", "Rule 1\n@b.md @../CLAUDE.md @alice");
    rig.world.write("docs/b.md", "Rule 2");
    rig.world.write("code.md", "Rule in code");
    (rig.run(&["Go"]).exited(0))
        .said("loaded CLAUDE.md, docs/a.md, docs/b.md\n")
        .said("AGENTS.md was left out: it is outside the roots");
    let system = rig.request(0).system();
    let rules = Vec::from_iter(system.lines().filter(|it| it.starts_with("Rule")));
    assert!(rules == ["Rule 1", "Rule 2"] && !system.contains(CANARY));

    rig.run(&["--read-root", rig.world.outside.to_str().unwrap(), "Go"])
        .exited(0);
    assert!(rig.request(1).system().contains(CANARY));
}

#[test]
fn a_skill_is_listed_however_people_write_it() {
    let rig = Rig::new([say("Hi.")]);
    rig.world
        .write(".claude/skills/a/SKILL.md", skill("Fix issue #12", "Body"));
    rig.world
        .write(".claude/skills/b/skill.md", "# Fill forms\nBody");
    rig.run(&["Go"]).exited(0);
    let system = rig.request(0).system();
    assert!(
        system.ends_with("\n- a: Fix issue #12\n- b: Fill forms"),
        "{system}"
    );
}
