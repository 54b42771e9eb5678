//! Holds the policy to what real bash does, in the sandbox, with only recording programs on PATH.

use std::collections::BTreeSet;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use pinfold_policy::{PathEntry, PathOptions, Paths, Source};
use pinfold_sandbox::{Command, Config, Executor};
use pinfold_shell::{CommandPolicy, Context, Judgement, Verdict};
use pinfold_testkit::{World, as_each_user, program, write};

use crate::generator::{Generator, effort, programs};

/// Their recorders go on to the real program, which can start nothing but other recorders.
const WRAPPERS: [&str; 7] = ["bash", "sh", "env", "timeout", "nice", "xargs", "find"];

/// Moves the record to descriptor 9. Every descendant inherits it, so it ends when they all have.
const LAUNCHER: &str = r#"exec 9>&1 >/dev/null 2>&1 </dev/null; exec "$0" -c -- "$1""#;

struct Lab {
    executor: Executor,
    policy: CommandPolicy,
    bash: PathBuf,
    world: World,
}

impl Lab {
    fn new() -> Option<Self> {
        let world = World::new();
        let recorders = world.root.join("recorders");
        let record = |name: &str, then: String| {
            let script = format!("#!/bin/sh\necho {name} >&9\n{then}\n");
            let path = write(recorders.join(name), script);
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).expect("a program");
        };
        for name in programs().chain(["ptrap".to_owned()]) {
            record(&name, String::new());
        }
        for name in WRAPPERS {
            record(name, format!("exec '{}' \"$@\"", program(name)?.display()));
        }

        let mut options = PathOptions::new(&world.workspace);
        options.variables = world.variables().into_iter().collect();
        options.read_roots = vec![PathEntry::new(&recorders, Source::Library)];
        let variables = [("d", "abc"), ("o", "-v"), ("t", "a[$(ptrap)]")];
        let mut env: Vec<_> = variables.map(|it| (it.0.into(), it.1.into())).into();
        env.push(("PATH".into(), recorders.into()));
        let config = Config {
            session: true,
            env,
            ..Config::default()
        };
        Some(Self {
            executor: Executor::new(Paths::open(options).expect("a valid policy"), config),
            policy: CommandPolicy::new(programs().flat_map(|name| name.parse()), []),
            bash: program("bash")?,
            world,
        })
    }

    fn judge(&self, script: &str) -> Judgement {
        let context = Context {
            cwd: &self.world.workspace,
            home: Some(&self.world.home),
        };
        self.policy.judge(script, &context)
    }

    /// The programs that bash starts for `script`.
    fn run(&self, script: &str) -> BTreeSet<String> {
        assert!(!script.contains('/'), "{script:?} may name a path");
        let (mut reader, writer) = std::io::pipe().expect("a pipe");
        let bash = self.bash.to_str().expect("a plain path");
        let mut command = Command::new(bash, ["-c", LAUNCHER, bash, script]);
        command.stdout = Some(writer.into());
        let child = self.executor.spawn(command).expect("bash starts");
        let mut record = String::new();
        reader.read_to_string(&mut record).expect("the record");
        child.wait();
        record.lines().map(str::to_owned).collect()
    }

    /// Runs the script. Returns how many programs ran, and those that were no segment.
    fn compare(&self, script: &str, judgement: &Judgement) -> (usize, Vec<String>) {
        let ran = self.run(script);
        let judged: Vec<_> = judgement
            .segments()
            .iter()
            .filter_map(|it| it.program())
            .collect();
        let missed = ran.iter().filter(|name| !judged.contains(&name.as_str()));
        (ran.len(), missed.cloned().collect())
    }

    fn has_written(&self) -> bool {
        let mut entries = std::fs::read_dir(&self.world.workspace).expect("the workspace");
        entries.next().is_some()
    }
}

#[test]
fn every_command_that_is_written_out_is_a_segment() {
    as_each_user(|| {
        let Some(lab) = Lab::new() else { return };
        let (mut generator, mut programs_run) = (Generator::new(10), 0);
        for _ in 0..150 * effort() {
            let script = generator.script(false);
            let judgement = lab.judge(&script);
            let (ran, missed) = lab.compare(&script, &judgement);
            // What the parser cannot follow, it must own up to.
            let owns_up =
                |it: &pinfold_shell::Segment| it.reason().contains("cannot be understood");
            let excused = judgement.segments().iter().any(owns_up);
            assert!(missed.is_empty() || excused, "{script:?} ran {missed:?}");
            programs_run += ran;
        }
        assert!(programs_run > 250, "only {programs_run} programs ran");
    });
}

#[test]
fn an_allowed_string_runs_nothing_but_its_segments_and_writes_nothing() {
    let Some(lab) = Lab::new() else { return };
    let (mut generator, mut programs_run) = (Generator::new(11), 0);
    let candidates = (0..).filter_map(|index| {
        let script = generator.script(index % 2 == 0);
        // Damage could make a loop endless.
        let script = match script.contains("while") || index % 8 == 0 {
            true => script,
            false => generator.damage(&script),
        };
        let judgement = lab.judge(&script);
        (judgement.verdict() == Verdict::Allow).then_some((script, judgement))
    });
    let mut failures = Vec::new();
    for (script, judgement) in candidates.take(1000 * effort()) {
        let (ran, missed) = lab.compare(&script, &judgement);
        if !missed.is_empty() {
            failures.push(format!("{script:?} ran {missed:?}"));
        }
        assert!(!lab.has_written(), "{script:?} wrote a file");
        programs_run += ran;
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(programs_run > 1000, "only {programs_run} programs ran");
}

/// Shows that the comparison can fail: these strings do run programs that are no segment.
#[test]
fn what_bash_runs_out_of_data_is_never_allowed() {
    let Some(lab) = Lab::new() else { return };
    let (mut generator, mut hidden) = (Generator::new(12), 0);
    for _ in 0..300 * effort() {
        let script = generator.script(true);
        let judgement = lab.judge(&script);
        let (_, missed) = lab.compare(&script, &judgement);
        if !missed.is_empty() {
            assert_ne!(
                judgement.verdict(),
                Verdict::Allow,
                "{script:?} ran {missed:?}"
            );
            hidden += 1;
        }
    }
    assert!(hidden > 50, "only {hidden} strings hid a program");
}
