//! The manual is true: its commands print what it shows, and its links lead somewhere.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use pinfold_testkit::model::{Reply, Server};
use pinfold_testkit::{World, git, write};

use crate::rig::{Ran, User, binary};

/// Each opens with a command, and shows commands in no other way than those that are run here.
const GUIDE: [&str; 8] = [
    "wrap", "undo", "review", "secrets", "drafts", "network", "embed", "refusals",
];

/// Stands in the pages for the address of a server on the test's loopback.
const SERVER: &str = "localhost:8000";

/// Stands in for another agent, and does what the pages say that it does.
const AGENT: &str = "#!/bin/sh
echo Fixed. >> README.md; echo 'I fixed the typo.'
case $* in *server*) echo '{}' > .mcp.json; esac";

fn repository() -> PathBuf {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    top.canonicalize().unwrap()
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let folders = [repository(), repository().join("docs")];
    let files = folders.into_iter().flat_map(|it| it.read_dir().unwrap());
    let files = files.map(|it| it.unwrap().path());
    let pages = files.filter(|it| it.extension().is_some_and(|it| it == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

/// The commands of a page's `console` blocks, each with the lines that follow it.
fn examples(page: &str) -> Vec<(&str, &str)> {
    let blocks = page.split("```console").skip(1);
    let blocks = blocks.map(|rest| rest.split("\n```").next().unwrap());
    let examples = blocks.flat_map(|block| block.split("\n$ ").skip(1));
    (examples.map(|it| it.split_once('\n').unwrap_or((it, "")))).collect()
}

/// `...` stands for any text, and alone on a line for any lines.
fn is_like(shown: &str, printed: &str) -> bool {
    let shown = format!("\n{}\n", shown.trim())
        .replace("\n...\n", "\0\n")
        .replace("...", "\0");
    let printed = format!("\n{}\n", printed.trim());
    let mut pieces = shown.split('\0');
    let Some(rest) = printed.strip_prefix(pieces.next().unwrap()) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        return rest.is_empty();
    };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

/// Runs the page's commands in one shell, in a new repository. Returns what each printed.
fn follow(examples: &[(&str, &str)]) -> Vec<String> {
    let world = World::new();
    let server = Server::answering(|request| {
        let key = request.header("authorization").unwrap_or("no key");
        Reply::plain(200, format!("you sent {key}\n"))
    });
    let url = server.url();
    let address = url
        .split('/')
        .nth(2)
        .unwrap()
        .replace("127.0.0.1", "localhost");

    let identity = "[user]\nname = Ada\nemail = ada@example.test\n[init]\ndefaultBranch = main\n";
    write(world.home.join(".gitconfig"), identity);
    write(world.home.join("agent"), AGENT);
    world.write("README.md", "# App\n");
    git(&world.workspace, &["init", "-b", "main"]);
    git(&world.workspace, &["add", "."]);
    git(&world.workspace, &["commit", "-m", "First"]);
    let bin = world.home.join("bin");
    fs::create_dir_all(&bin).unwrap();
    symlink(binary(), bin.join("pinfold")).unwrap();

    let mut script = "exec 2>&1; PATH=~/bin:$PATH; trap 'kill $(jobs -p) 2>&-' EXIT\n".to_owned();
    script += "install ~/agent ~/bin/claude; install ~/agent ~/bin/codex\n";
    for (command, _) in examples {
        script += &format!("{}\nprintf '\\036'\n", command.replace(SERVER, &address));
    }
    let ran = Ran::from(
        world
            .command("bash")
            .args(["-c", &script])
            .output()
            .unwrap(),
    );
    let port = address.rsplit(':').next().unwrap();
    let printed = (ran.stdout.replace(&format!(":{port}"), ":8000"))
        .replace(world.workspace.to_str().unwrap(), "/home/ada/app")
        .replace(world.home.to_str().unwrap(), "/home/ada");
    printed.split('\u{1e}').map(Into::into).collect()
}

#[test]
fn every_command_prints_what_the_manual_shows() {
    let mut faults = String::new();
    for (path, page) in pages().filter(|(_, page)| page.contains("```console")) {
        let examples = examples(&page);
        let printed = follow(&examples);
        assert!(printed.len() > examples.len(), "{path:?}: {printed:#?}");
        for ((command, shown), printed) in examples.iter().zip(printed) {
            if !is_like(shown, &printed) {
                faults += &format!("{path:?}:\n$ {command}\n{printed}\n");
            }
        }
    }
    assert!(
        faults.is_empty(),
        "the manual shows something else:\n{faults}"
    );
}

#[test]
fn output_that_differs_is_told_apart() {
    assert!(is_like("a\n...\nd ... f", "a\nb\nc\nd e f\n") && is_like("a\n...\nb", "a\nb"));
    assert!(!is_like("a", "a\nb") && !is_like("", "a") && !is_like("a ... c", "a b d"));
}

#[test]
fn the_guide_opens_with_commands_and_shows_none_that_is_not_run() {
    for name in GUIDE {
        let page = fs::read_to_string(repository().join(format!("docs/{name}.md"))).unwrap();
        assert!(
            page.split("```").nth(1).unwrap().starts_with("console"),
            "{name}"
        );
        assert!(
            !page.contains("```sh") && !page.contains("```bash"),
            "{name}"
        );
    }
}

#[test]
fn the_reference_is_current() {
    let generated = World::new().run(&["man", "--markdown"]).exited(0).stdout;
    assert!(
        generated == fs::read_to_string(repository().join("docs/reference.md")).unwrap(),
        "run: cargo run --bin pinfold -- man --markdown > docs/reference.md"
    );
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let anchor = |heading: &str| {
        let text = heading.trim_start_matches('#').trim().to_lowercase();
        text.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
            .replace(' ', "-")
    };
    let mut broken = Vec::new();
    for (path, page) in pages() {
        let prose = page.split("```").step_by(2);
        let links = prose.flat_map(|text| text.split("](").skip(1));
        for link in links.map(|rest| rest.split(')').next().unwrap()) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            let text = fs::read_to_string(&target).unwrap_or_default();
            let mut headings = text.lines().filter(|it| it.starts_with('#')).map(anchor);
            let is_there =
                target.exists() && (heading.is_empty() || headings.any(|it| it == heading));
            if !is_there && !link.contains("://") {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_demo_shows_what_it_says() {
    let world = World::new();
    let mut demo = world.command(repository().join("scripts/demo"));
    let ran = Ran::from(demo.env("PINFOLD_BINARY", binary()).output().unwrap());
    let ran = (ran.exited(0).printed("Add a greeting\nnever committed\n"))
        .printed("\nThe host has no such hook.\n")
        .printed("\nSigned in.\n")
        .printed("$ cat greeting.txt\nHelo, world\n")
        .printed("$ cat greeting.txt\nHello, world\n");
    assert_eq!(ran.stdout.matches("7Hq2mV9xKp4Tz8LbN3sW").count(), 1);
}
