//! What commands and tools find in a draft.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;

use pinfold_testkit::{CANARY, program, random_text};
use serde_json::json;

use super::{LANDLOCK, NAMESPACES, Project, everywhere, on_each_backend};
use crate::rig::{Ran, User, finish};

/// Every way to change a file in place.
const CHANGES: &str = r#"for f in a.txt node_modules/dep/index.js; do echo more >> $f; done
    chmod 700 src/b.txt node_modules/dep/mode; touch -c -d 2001-01-01 node_modules/dep/time
    truncate -s 1 node_modules/dep/size; ln node_modules/dep/link other; echo more >> other
    python3 -c 'import os; os.utime(os.open("node_modules/dep/fd", os.O_RDONLY), (1, 1))'"#;

#[test]
fn a_draft_has_the_workspace_as_it_was_with_its_times() {
    everywhere(|project| {
        project
            .host("echo edit >> a.txt; echo new > untracked; echo data > x.db; ln -s a.txt link");
        project.host("mkdir empty; touch -d 2020-02-02 src/b.txt node_modules/dep/index.js src");
        let look = "git status -s; cat x.db link; ls -d empty; stat -c '%n %a %y' src src/* node_modules/*/*";
        let then = project.host(look);
        assert_eq!(project.inside("one", look), then);

        project.host("echo later >> a.txt; echo later > x.db; rm untracked; git commit -qam later");
        project.inside("two", "echo other > a.txt; git commit -qam other");
        assert_eq!(project.inside("one", look), then);
    });
}

#[test]
fn nothing_that_a_command_does_reaches_the_workspace_or_another_draft() {
    let Some(_) = program("python3") else { return };
    as_each_user_and_way(|project, flags| {
        project.host("cd node_modules/dep; for f in mode time size link fd; do echo $f > $f; done");
        let look = "cat a.txt node_modules/dep/*; stat -c '%n %a %Y' src/b.txt node_modules/dep/*";
        let (before, other) = (project.snapshot(), project.inside("other", look));
        let script = format!(
            "{CHANGES}; git commit -qam x; git branch side; mv node_modules moved; mv src lib; tail -1 moved/dep/index.js"
        );
        project
            .exec("one", flags, &script)
            .exited(0)
            .printed("more");
        assert_eq!(project.snapshot(), before);
        assert_eq!(project.inside("other", look), other);

        project
            .run(&["exec", project.backend, "--", "sh", "-ec", CHANGES])
            .exited(0);
        assert_ne!(project.snapshot(), before);
    });
}

/// With a monitor on each backend, and with none.
fn as_each_user_and_way(test: impl Fn(Project, &[&str])) {
    pinfold_testkit::as_each_user(|| {
        on_each_backend(|project| test(project, &[]));
        test(Project::new(), &["--allow-user-namespaces"]);
        test(Project::new(), &["--no-sandbox"]);
    });
}

#[test]
fn hard_links_that_a_command_makes_stay_one_file() {
    on_each_backend(|project| {
        assert_eq!(
            project.inside("d", "echo 1 > x; ln x y; echo 2 >> x; cat y"),
            "1\n2\n"
        );
    });
}

#[test]
fn it_is_at_the_workspaces_path_or_a_notice_says_where() {
    let project = Project::on(NAMESPACES);
    let (path, around) = (project.workspace.display(), project.root.to_str().unwrap());
    let script =
        format!("cd src; pwd -P; echo x > {path}/new; cat ../../workspace/new; ls -d $PWD");
    let ran = project
        .exec("d", &["--read-root", around], &script)
        .exited(0);
    assert_eq!(
        (ran.stdout, ran.stderr),
        (format!("{path}/src\nx\n{path}/src\n"), String::new())
    );

    let project = Project::on(LANDLOCK);
    let ran = project
        .exec("d", &[], "pwd -P")
        .exited(0)
        .said("not at the workspace's path");
    assert!(ran.stderr.contains(ran.stdout.trim()));
}

#[test]
fn file_tools_take_the_workspaces_paths_for_the_drafts() {
    on_each_backend(|project| {
        let call = |tool, arguments: serde_json::Value| {
            let flags = [
                "call",
                project.backend,
                "--draft=d",
                "--read-root",
                project.outside.to_str().unwrap(),
            ];
            project
                .run(&[&flags[..], &[tool, &arguments.to_string()]].concat())
                .exited(0)
        };
        let path = project.workspace.join("node_modules/dep/index.js");
        let written = call("write_file", json!({"path": path, "content": "mine\n"}));
        assert!(!written.stdout.contains("hard link"), "{written:?}");
        call("read_file", json!({"path": path})).printed("mine");
        call("read_file", json!({"path": "../outside/canary"})).printed(CANARY);
        call(
            "bash",
            json!({"command": "cat index.js", "cwd": path.parent()}),
        )
        .printed("mine");
        assert_eq!(project.read(path), "dep\n");
    });
}

#[test]
fn a_virtual_environment_runs_and_installs_in_the_draft() {
    let Some(_) = program("python3") else { return };
    on_each_backend(|project| {
        project.write("src/mine.py", "print('real')\n");
        project.host(
            r#"python3 -m venv --without-pip .venv; echo $PWD/src > $(echo .venv/lib/*/site-packages)/mine.pth
            printf '#!%s\nimport mine, sys; open(sys.prefix + "/installed", "w")\n' $PWD/.venv/bin/python > .venv/bin/tool
            chmod +x .venv/bin/tool"#,
        );
        let path = format!(
            "--env=PATH={}/.venv/bin:/usr/bin:/bin",
            project.workspace.display()
        );
        let script = "echo \"print('draft')\" > src/mine.py; tool; ls .venv/installed";
        project
            .exec("d", &[&path], script)
            .exited(0)
            .printed("draft\n");
        assert!(!project.workspace.join(".venv/installed").exists());

        project.draft(&["new", "fork", "--from", "d"]).exited(0);
        assert_eq!(
            project.inside(
                "fork",
                "echo \"print('fork')\" > src/mine.py; .venv/bin/tool"
            ),
            "fork\n"
        );
        project
            .run(&["exec", NAMESPACES, "--draft=d", "--", ".venv/bin/tool"])
            .exited(0)
            .printed("draft\n");
    });
}

#[test]
fn hidden_files_stay_hidden_and_secrets_masked() {
    everywhere(|project| {
        let secret = random_text(32, 1);
        project.write(".env", format!("API_TOKEN={secret}\n"));
        for name in ["flagged", "listed", "later"] {
            project.write(name, format!("{CANARY}-{name}"));
        }
        project.write(".pinfoldignore", "listed\n");
        project
            .exec("d", &["--hide", "flagged"], "cat later")
            .exited(0)
            .printed(CANARY);
        project.write(".pinfoldignore", "listed\nlater\n");
        let ran = project
            .exec(
                "d",
                &[],
                "cat flagged listed later || echo API_TOKEN=x >> .env; cp .env copy",
            )
            .exited(0);
        assert_eq!(ran.stdout, "");

        let read = project.run(&["call", "--draft=d", "read_file", r#"{"path": "copy"}"#]);
        for ran in [read, project.draft(&["diff", "d"])] {
            assert!(
                !ran.exited(0)
                    .printed("[masked:API_TOKEN]")
                    .stdout
                    .contains(&secret)
            );
        }
        assert_eq!(project.changed("d"), [".env", "copy"]);
    });
}

#[test]
fn undo_works_inside_and_leaves_what_is_shared_alone() {
    on_each_backend(|project| {
        let look = "cat a.txt src/b.txt; stat -c %a src/b.txt; git status -s";
        let before = project.inside("other", look);
        project.inside("d", "mv a.txt c.txt; echo x >> c.txt; chmod 700 src/b.txt");
        project.inside("d", "mv src/b.txt b.txt; git add -A; git commit -qm x");
        project.inside("d", "echo y > b.txt; rm -r src");
        project
            .run(&["undo", "--draft=d", "--yes", "--to=1"])
            .exited(0);
        assert_eq!(
            [project.inside("d", look), project.inside("other", look)],
            [&*before; 2]
        );
        project
            .run(&["undo", "--yes"])
            .exited(0)
            .printed("Nothing to undo");
    });
}

#[test]
fn the_private_home_starts_as_the_workspaces_and_then_is_its_own() {
    everywhere(|project| {
        let plain = |script| {
            project
                .run(&["exec", project.backend, "--", "sh", "-ec", script])
                .exited(0)
                .stdout
        };
        let look = "cat ~/.cache/tool ~/.toolrc";
        plain("echo cache > ~/.cache/tool; echo rc > ~/.toolrc");
        project.inside("other", "true");
        project.inside("d", "echo 2 >> ~/.cache/tool; echo 2 >> ~/.toolrc");
        assert_eq!(project.inside("d", look), "cache\n2\nrc\n2\n");
        assert_eq!(
            [plain(look), project.inside("other", look)],
            ["cache\nrc\n"; 2]
        );
    });
}

#[test]
fn a_write_by_the_host_to_a_lent_file_is_reported() {
    let project = Project::new();
    project.inside("d", "echo own > node_modules/dep/own");
    project.host("echo new > node_modules/dep/new");
    assert_eq!(project.exec("d", &[], "ls node_modules/dep").stderr, "");
    project.host("echo more >> node_modules/dep/index.js");
    let said = "node_modules/dep/index.js was changed outside the draft";
    project.exec("d", &[], "true").exited(0).said(said);
    project.draft(&["list"]).exited(0).said(said);
}

#[test]
fn a_linked_worktree_becomes_a_repository_of_its_own() {
    on_each_backend(|project| {
        project.host("git worktree add -q -b topic ../linked");
        let flags = ["--workspace", "../linked"];
        project
            .exec(
                "d",
                &flags,
                "echo x >> a.txt; git commit -qam x; git branch --show-current",
            )
            .exited(0)
            .printed("topic");
        assert_eq!(project.host("git log --format=%s topic"), "first\n");
        project
            .draft(&["apply", "d", "-y", flags[0], flags[1]])
            .exited(0);
        assert_eq!(
            project.host("cd ../linked; git log --format=%s; git status -s"),
            "x\nfirst\n"
        );
    });
}

#[test]
fn drafts_all_listen_on_one_port_and_the_host_reaches_each() {
    let Some(_) = program("python3") else { return };
    let serve = r#"python3 -c 'import socket, sys
server = socket.create_server(("localhost", 3000))
socket.create_connection(("localhost", 3000)); server.accept()
print("ready", flush=True)
server.accept()[0].sendall(open("name", "rb").read())'"#;
    on_each_backend(|project| {
        let names = ["one", "two"];
        let servers = names.map(|it| {
            project.start(
                it,
                &["--publish=3000"],
                &format!("printf {it} > name; {serve}"),
            )
        });
        let listed = project.draft(&["list", "--json"]).exited(0).json();
        for (index, (name, mut server)) in names.into_iter().zip(servers).enumerate() {
            let (mut line, mut answer) = (String::new(), String::new());
            BufReader::new(server.stderr.as_mut().unwrap())
                .read_line(&mut line)
                .unwrap();
            let port: u16 = line
                .trim()
                .rsplit(':')
                .next()
                .unwrap()
                .parse()
                .expect(&line);
            assert_eq!(
                listed[index]["ports"],
                json!([{"sandbox": 3000, "host": port}])
            );
            let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
            stream.read_to_string(&mut answer).unwrap();
            assert_eq!(answer, name);
            finish(server).exited(0);
        }
        assert_eq!(
            project.draft(&["list", "--json"]).json()[0]["ports"],
            json!([])
        );
    });
}

#[test]
fn a_wrapped_agent_works_in_its_draft() {
    on_each_backend(|project| {
        project.host("mkdir ~/bin; printf '#!/bin/sh\\necho agent >> a.txt; cat .env\\n' > ~/bin/codex; chmod +x ~/bin/codex");
        let secret = random_text(32, 1);
        project.write(".env", format!("API_TOKEN={secret}\n"));
        let mut wrap = project.pinfold(&["wrap", project.backend, "codex", "--draft", "login"]);
        wrap.env(
            "PATH",
            format!("{}/bin:/usr/bin:/bin", project.home.display()),
        );
        let ran = Ran::from(wrap.output().unwrap())
            .exited(0)
            .said("pinfold draft diff login");
        assert!(!ran.printed("API_TOKEN=").stdout.contains(&secret));
        assert_eq!(
            (project.read("a.txt"), project.changed("login")),
            (super::TEXT.into(), vec!["a.txt".into()])
        );
    });
}

#[test]
fn a_port_that_is_granted_later_is_picked_and_printed_too() {
    let project = Project::new();
    let mut shell = project.start("d", &[], "echo; read end || true");
    let granted = project.run(&["grant", "--publish=3000"]).exited(0);
    let listed = project.draft(&["list", "--json"]).json();
    granted.printed(&format!("localhost:{}\n", listed[0]["ports"][0]["host"]));
    drop(shell.stdin.take());
    finish(shell).exited(0);
}
