//! Commands see placeholders in the workspace's credential files.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};

use pinfold::undo::Request;
use pinfold::{Backend, Command, Grant, Options, Sandbox, Stdio};
use pinfold_testkit::{
    CANARY, World, as_each_user, git, private_key, program, random_text, wait_until,
};

use super::lending::head_of_request;
use super::rig::options;

const DOTENV: &str = "PORT=80\nAPI_KEY=canary-5f1d07c2\nDB_PASSWORD='hunter2'\n";

/// One user's workspace, whose `.env` and `app/.env` hold [`DOTENV`].
struct Site {
    world: World,
    backend: Backend,
}

struct Ran {
    printed: String,
    notices: String,
}

fn everywhere(test: impl Fn(&Site)) {
    as_each_user(|| {
        for backend in [Backend::Namespaces, Backend::Landlock] {
            let world = World::new();
            world.write(".env", DOTENV);
            world.write("app/.env", DOTENV);
            test(&Site { world, backend });
        }
    });
}

impl Site {
    fn plain(&self) -> Options {
        let options = options(&self.world).backend(self.backend);
        options.session_exec(true)
    }

    fn guarded(&self) -> Options {
        self.plain().placeholders(true)
    }

    fn run(&self, script: &str) -> Ran {
        run_with(self.guarded(), script)
    }

    fn run_plain(&self, script: &str) -> Ran {
        run_with(self.plain(), script)
    }

    fn git(&self, arguments: &[&str]) -> String {
        git(&self.world.workspace, arguments)
    }
}

fn run_with(options: Options, script: &str) -> Ran {
    run(&Sandbox::new(options).unwrap(), script)
}

/// The script has to succeed.
fn run(sandbox: &Sandbox, script: &str) -> Ran {
    let output = sandbox.run(sh(script)).unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{script}: {printed}");
    let notices = output.notices.iter().map(|it| format!("{it}\n")).collect();
    Ran { printed, notices }
}

fn sh(script: &str) -> Command {
    Command::new("sh").args(["-ec", script])
}

#[test]
fn credential_files_load_with_placeholders_of_the_same_shape() {
    everywhere(|site| {
        let (token, key) = (format!("ghp_{}", random_text(36, 1)), private_key());
        let password = random_text(14, 2);
        let deep = format!("GITHUB_TOKEN={token}\nDB=postgres://shop:{password}@db/shop\n");
        site.world.write("a/b/c/.env.local", &deep);
        let settings = format!(r#"{{"user": "ann", "password": "{password}"}}"#);
        site.world.write("a/secrets.json", &settings);
        site.world.write("a/server.key", &key);
        site.world.write("plain.env", "PORT=80\n");
        let script = "cat .env a/b/c/.env.local a/secrets.json a/server.key; . a/b/c/.env.local
            echo loaded $GITHUB_TOKEN $DB; cp .env a/secrets.json $TMPDIR; cat $TMPDIR/.env";

        let (shown, real) = (site.run(script), site.run_plain(script));
        let line = key.lines().nth(1).unwrap();
        for secret in [CANARY, "hunter2", &token, &password, line] {
            assert!(real.printed.contains(secret) && !shown.printed.contains(secret));
        }
        assert_eq!(shown.printed.len(), real.printed.len());
        for plain in [
            "PORT=80\n",
            "loaded ghp_",
            "@db/shop",
            "\"ann\"",
            "-END PRIVATE",
        ] {
            assert!(shown.printed.contains(plain), "{}", shown.printed);
        }
        let files = "in .env, a/b/c/.env.local, a/secrets.json, a/server.key, app/.env. ";
        for told in [files, "--secret", "--reveal"] {
            assert!(shown.notices.contains(told), "{}", shown.notices);
            assert!(!real.notices.contains(told));
        }
    });
}

#[test]
fn an_edit_keeps_the_real_values_and_can_be_undone() {
    everywhere(|site| {
        let sandbox = Sandbox::new(site.guarded()).unwrap();
        let mut expected = DOTENV.to_owned();
        #[rustfmt::skip]
        let edits = [
            ("echo NEW_TOKEN=own-1a2b3c4d >>.env; grep own-1a2b3c4d .env", "2'\n", "2'\nNEW_TOKEN=own-1a2b3c4d\n"),
            ("test -w .env; sed -i s/PORT=80/PORT=81/ .env", "=80", "=81"),
            ("text=$(sed s/API_KEY/OTHER_KEY/ .env); echo \"$text\" >.env", "API", "OTHER"),
            ("sed 's/^OTHER/# &/' .env >$TMPDIR/new; mv $TMPDIR/new .env", "OTHER", "# OTHER"),
            ("grep -v PORT= .env >.env.tmp; cp .env.tmp .env; rm .env.tmp", "PORT=81\n", ""),
            ("sed -i '/^DB_/s/=.*/=mine/' .env", "'hunter2'", "mine"),
        ];
        for (script, old, new) in edits {
            let ran = run(&sandbox, &format!("{script}; cat .env"));
            expected = expected.replace(old, new);
            assert_eq!(site.world.read(".env"), expected, "{script}");
            assert!(!ran.printed.contains(CANARY));
        }
        for _ in edits {
            sandbox
                .timeline()
                .unwrap()
                .undo(&Request::latest())
                .unwrap();
        }
        assert_eq!(site.world.read(".env"), DOTENV);

        // Without the way back, the copy would take the values' place.
        run(&sandbox, "cp .env copy");
        site.run_plain("cp copy .env");
        assert!(!site.world.read(".env").contains(CANARY));
    });
}

#[test]
fn edits_pass_both_ways_while_a_program_runs_and_the_users_own_wins() {
    everywhere(|site| {
        let sandbox = Sandbox::new(site.guarded()).unwrap();
        let script = "echo A=1 >>.env; read saved; cat .env; exec 3>>.env; touch opened
            read saved; echo B=2 >&3";
        let mut child = sandbox.spawn(sh(script).stdin(Stdio::Piped)).unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let is_saved = || site.world.read(".env") == format!("{DOTENV}A=1\n");
        wait_until("the edit is saved", is_saved);

        let mut save = |text: &str| {
            let new = site.world.write("new", text);
            std::fs::rename(new, site.world.workspace.join(".env")).unwrap();
            stdin.write_all(b"\n").unwrap();
        };
        let added = random_text(20, 3);
        save(&format!("{DOTENV}ADDED_KEY={added}\n"));
        wait_until("it is open", || {
            site.world.workspace.join("opened").exists()
        });
        save("LAST=1\n");
        let output = child.wait_with_output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert!(printed.contains("ADDED_KEY=") && !printed.contains(&added));
        assert_eq!(site.world.read(".env"), "LAST=1\n");
        let mut notices = output.notices.iter();
        assert!(notices.any(|it| it.to_string().contains("has changed since")));
    });
}

#[test]
fn files_keep_their_encoding_through_an_edit() {
    let text = "# OLD_KEY=old-5f1d07c2\r\nPORT=80\r\nAPI_KEY=\"a\\$b-5f1d07c2\"\r\n# café\r\n";
    let encodings: [fn(&str) -> Vec<u8>; 3] = [
        |text| format!("\u{FEFF}{text}").into(),
        |text| text.chars().map(|it| it as u8).collect(),
        |text| {
            let units = "\u{FEFF}".encode_utf16().chain(text.encode_utf16());
            units.flat_map(u16::to_le_bytes).collect()
        },
    ];
    everywhere(|site| {
        for encode in encodings {
            let file = site.world.write(".env", encode(text));
            let show = r"tr -d '\0' <.env";
            assert!(site.run_plain(show).printed.contains("5f1d07c2"));
            let edit = r"LC_ALL=C sed -i 's/\(T\x00*=\x00*\)8/\19/' .env";
            let ran = site.run(&format!("{show}; {edit}"));
            assert!(ran.printed.contains("PORT=80") && !ran.printed.contains("5f1d07c2"));
            let edited = encode(&text.replace("=80", "=90"));
            assert_eq!(std::fs::read(file).unwrap(), edited);
        }
    });
}

#[test]
fn no_edit_puts_a_value_where_the_next_run_would_show_it() {
    everywhere(|site| {
        for edit in [
            "sed -i s/DB_PASSWORD/PLAIN/ .env",
            "sed s/^DB_PASSWORD=// .env >new; cp new .env",
        ] {
            let ran = site.run(&format!("{edit} || true"));
            assert!(ran.notices.contains("was not saved"), "{}", ran.notices);
            assert_eq!(site.world.read(".env"), DOTENV);
        }
        site.run_plain("sed -i s/DB_PASSWORD/PLAIN/ .env");
        assert!(site.run("cat .env").printed.contains("hunter2"));
    });
}

#[test]
fn no_move_copy_or_link_reaches_a_value_or_loses_it() {
    everywhere(|site| {
        #[rustfmt::skip]
        let attempts = [
            "mv .env moved; cat moved", "ln .env linked; cat linked", "ln -s .env pointer; cat pointer",
            "mv app renamed; cat renamed/.env", "ln -s app way; cat way/.env app/../.env",
            "cp .env copy; rm .env; cat copy; mv copy .env", "cp -a app twin; rm -r app; cat twin/.env",
            "cat /proc/self/cwd/.env", "cat /dev/stdin <.env", "tar c . | cat",
        ];
        let sandbox = Sandbox::new(site.guarded()).unwrap();
        for attempt in attempts {
            let ran = run(&sandbox, &format!("set +e; {attempt}; true"));
            assert!(!ran.printed.contains(CANARY), "{attempt}");
            assert_eq!(
                [".env", "app/.env"].map(|it| site.world.read(it)),
                [DOTENV; 2]
            );
        }
        assert!(site.world.read("twin/.env").contains("API_KEY="));
        drop(sandbox);

        // A copy that an earlier run made stands for the same values.
        site.run("cp .env .env.bak");
        site.run("echo A=1 >>.env; cp .env.bak .env; rm .env.bak");
        assert_eq!(site.world.read(".env"), DOTENV);

        for attempt in attempts {
            let twin = World::new();
            twin.write(".env", DOTENV);
            twin.write("app/.env", DOTENV);
            let ran = run_with(options(&twin).backend(site.backend), attempt);
            assert!(ran.printed.contains(CANARY), "{attempt}");
        }
    });
}

#[test]
fn git_never_takes_a_placeholder_for_a_value() {
    everywhere(|site| {
        site.world.write(".env", "API_KEY=\n");
        site.world.write("code", "1");
        site.git(&["init"]);
        site.git(&["config", "user.name", "Test"]);
        site.git(&["config", "user.email", "test@example.test"]);
        site.git(&["add", ".env", "code"]);
        site.git(&["commit", "-m", "first"]);
        site.world.write(".env", DOTENV);
        let script = "echo 2 >code; echo A=1 >>.env; git stash; git stash pop; git stash -u
            git stash apply; git add -A; git commit -am second; git reset --hard
            set +e; git add -f app/.env; git update-index --no-skip-worktree .env; git add .env
            git stash -a; git commit -am third; git checkout .env; git clean -fdx; true";

        let ran = site.run(script);
        assert!(ran.notices.contains("in its history: .env"));
        assert_eq!(site.world.read(".env"), format!("{DOTENV}A=1\n"));
        assert_eq!(site.world.read("app/.env"), DOTENV);
        assert_eq!(site.git(&["show", "HEAD:code"]), "2\n");
        let history = || site.git(&["log", "--all", "--reflog", "--patch", "-m"]);
        assert!(!history().contains("PORT=80"), "{}", history());

        site.run_plain("git commit -am plain");
        assert!(history().contains(CANARY));
    });
}

#[test]
fn a_copy_is_no_way_around_the_other_rules() {
    everywhere(|site| {
        let edit = "! echo A=1 >>.env; ! sed -i s/PORT/A/ .env; cat .env";
        let ran = run_with(site.guarded().read_only_path(".env"), edit);
        assert!(ran.printed.contains("PORT=80"));
        let sandbox = Sandbox::new(site.guarded()).unwrap();
        sandbox.run(sh(edit).sealed(true)).unwrap();
        assert_eq!(site.world.read(".env"), DOTENV);
        run_with(site.guarded().hide(".env"), "! cat .env");

        site.world.write(".envrc", DOTENV);
        let sandbox = Sandbox::new(site.guarded()).unwrap();
        run(&sandbox, "echo planted >>.envrc");
        let shown = run(&sandbox, "cat .envrc").printed;
        assert!(shown.contains("planted") && !shown.contains(CANARY));
        assert_eq!(site.world.read(".envrc"), DOTENV);
        let review = sandbox.review();
        review.accept(&review.changes().unwrap()[0]).unwrap();
        assert_eq!(site.world.read(".envrc"), format!("{DOTENV}planted\n"));
    });
}

#[test]
fn an_edit_that_takes_a_secret_out_says_so() {
    everywhere(|site| {
        assert!(!site.run("echo A=1 >> .env").notices.contains("removed"));
        let ran = site.run("sed -i /^API_KEY/d .env");
        assert!(
            ran.notices.contains("removed the values of API_KEY."),
            "{}",
            ran.notices
        );
    });
}

#[test]
fn no_symlink_that_a_command_adds_or_removes_shows_a_value_in_the_next_run() {
    everywhere(|site| {
        let target = site.world.write("shared/values", DOTENV);
        symlink(target, site.world.workspace.join("linked.env")).unwrap();
        site.run("mkdir .a; ln -s ../.env .a/.netrc; ln -s ../shared/values .a/.pgpass");
        site.run("! rm linked.env && ! mv linked.env other");
        let script = "cat .env shared/values";
        assert!(!site.run(script).printed.contains(CANARY));
        assert!(site.run_plain(script).printed.contains(CANARY));
    });
}

#[test]
fn a_symlink_leads_to_the_copy_and_a_closed_file_stays_closed() {
    everywhere(|site| {
        let target = site.world.write("shared/values", DOTENV);
        symlink(target, site.world.workspace.join("linked.env")).unwrap();
        let closed = site.world.write("closed.env", DOTENV);
        std::fs::set_permissions(closed, PermissionsExt::from_mode(0o000)).unwrap();
        let script = "cp linked.env copy; cat copy shared/values; echo A=1 >>linked.env";
        let open = "chmod 600 closed.env; cat closed.env";

        let ran = site.run(&format!("{script}; set +e; {open}; true"));
        assert!(ran.printed.contains("PORT=80") && !ran.printed.contains(CANARY));
        assert_eq!(site.world.read("shared/values"), format!("{DOTENV}A=1\n"));
        assert!(
            [script, open]
                .iter()
                .all(|it| site.run_plain(it).printed.contains(CANARY))
        );
    });
}

#[test]
fn reveal_lifts_it_for_a_name_or_a_path() {
    everywhere(|site| {
        let shown = |revealed: &str| {
            let ran = run_with(site.guarded().reveal(revealed), "cat .env app/.env");
            [CANARY, "hunter2"].map(|it| ran.printed.matches(it).count())
        };
        assert_eq!(shown("OTHER"), [0, 0]);
        assert_eq!(shown("API_KEY"), [2, 0]);
        assert_eq!(shown("app"), [1, 1]);
        assert_eq!(shown("."), [2, 2]);
    });
}

#[test]
fn a_lent_value_shows_the_gates_placeholder_and_a_grant_keeps_jobs() {
    let Some(_) = program("curl") else { return };
    everywhere(|site| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = format!("localhost:{}", listener.local_addr().unwrap().port());
        let sent = |sandbox: &Sandbox| {
            let listener = listener.try_clone().unwrap();
            let server = std::thread::spawn(move || head_of_request(&listener));
            let curl = r#"curl -sS --noproxy '' -H "Authorization: Bearer $API_KEY""#;
            let ran = run(sandbox, &format!(". app/.env; {curl} http://{host}; env"));
            assert!(!ran.printed.contains(CANARY));
            server.join().unwrap()
        };
        let rule = format!("API_KEY@{host}");
        assert!(sent(&Sandbox::new(site.guarded().secret(&rule)).unwrap()).contains(CANARY));

        let sandbox = Sandbox::new(site.guarded().allow_host(&host)).unwrap();
        assert!(!sent(&sandbox).contains(CANARY));
        let job = run(&sandbox, "sleep 600 >&- 2>&- & echo $!").printed;
        sandbox.grant(&Grant::Secret(rule)).unwrap();
        assert!(sent(&sandbox).contains(CANARY));
        run(&sandbox, &format!("echo A=1 >>.env; kill {job}"));
        assert_eq!(site.world.read(".env"), format!("{DOTENV}A=1\n"));
    });
}

#[test]
fn nothing_runs_where_the_values_cannot_be_kept_from_commands() {
    let world = World::new();
    let dotenv = world.write(".env", DOTENV);
    let nesting = options(&world)
        .backend(Backend::Namespaces)
        .allow_user_namespaces(true);
    for unmonitored in [nesting, options(&world).sandbox(false)] {
        let guarded = unmonitored.placeholders(true);
        let refusal = Sandbox::new(guarded.clone()).unwrap().run(sh("touch ran"));
        assert!(refusal.unwrap_err().to_string().contains("no monitor"));
        assert!(!world.workspace.join("ran").exists());
        assert!(
            run_with(guarded.reveal(".env"), "cat .env")
                .printed
                .contains(CANARY)
        );
    }
    std::fs::hard_link(dotenv, world.workspace.join("twin")).unwrap();
    let refusal = Sandbox::new(options(&world).placeholders(true)).unwrap_err();
    assert!(
        refusal
            .to_string()
            .contains(".env: it has another hard link")
    );
    assert!(
        run_with(options(&world), "cat twin")
            .printed
            .contains(CANARY)
    );
}
