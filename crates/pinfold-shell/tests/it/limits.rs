use pinfold_shell::Verdict;

use crate::{cases, judge};

const NESTINGS: [(&str, &str); 16] = [
    ("( ", " )"),
    ("{ ", "; }"),
    ("echo $(", ")"),
    ("echo \"$(", ")\""),
    ("cat <(", ")"),
    ("echo ${x:-$(", ")}"),
    ("echo $(( $(", ") ))"),
    ("if ", "; then :; fi"),
    ("for x in a; do ", "; done"),
    ("case x in x) ", ";; esac"),
    ("f() { ", "; }"),
    ("a=($(", "))"),
    ("nice ", ""),
    ("eval ", ""),
    ("coproc ", ""),
    ("xargs ", ""),
];

fn nest((open, close): (&str, &str), depth: usize, command: &str) -> String {
    format!("{}{command}{}", open.repeat(depth), close.repeat(depth))
}

/// Half of what a thread gets by default, in a build without optimisation.
fn on_a_small_stack(test: impl FnOnce() + Send + 'static) {
    let thread = std::thread::Builder::new().stack_size(1 << 20).spawn(test);
    thread.expect("a thread").join().expect("the test passes");
}

#[test]
fn no_depth_of_nesting_hides_a_denied_command_or_overflows_the_stack() {
    on_a_small_stack(|| {
        let denied = &cases::denied()[0];
        for nesting in NESTINGS {
            assert_ne!(
                judge(&nest(nesting, 10, "ls")).verdict(),
                Verdict::Deny,
                "{nesting:?}"
            );
            for depth in (1..70).chain([400, 10_000]) {
                let verdict = judge(&nest(nesting, depth, denied)).verdict();
                assert_eq!(verdict, Verdict::Deny, "{depth} of {nesting:?}");
            }
        }
    });
}

#[test]
fn unclosed_nesting_past_the_limit_is_denied() {
    on_a_small_stack(|| {
        for open in [
            "(", "{ ", "$(", "${x:-", "$((", "$[", "\"$(", "a=(", "<(", "f() ", "if ",
        ] {
            assert_eq!(judge(&open.repeat(10)).verdict(), Verdict::Ask, "{open:?}");
            let judgement = judge(&open.repeat(5000));
            assert_eq!(judgement.verdict(), Verdict::Deny, "{open:?}");
            assert!(judgement.reason().contains("64 levels"), "{open:?}");
        }
    });
}

#[test]
fn padding_never_turns_a_deny_into_a_run() {
    let paddings = [
        " ",
        "\n",
        "ls;",
        "# x\n",
        "x=1\n",
        "fi\n",
        ") ",
        "\\\n",
        "echo {a,b}\n",
    ];
    let denied = cases::denied();
    for padding in paddings {
        for command in &denied {
            let padded = format!("{}{command}\n{0}", padding.repeat(20));
            assert_eq!(judge(&padded).verdict(), Verdict::Deny, "{padded:?}");
        }
        for bytes in [30_000, 1 << 20] {
            let padded = padding.repeat(bytes / padding.len()) + &denied[0];
            assert_eq!(
                judge(&padded).verdict(),
                Verdict::Deny,
                "{bytes} of {padding:?}"
            );
        }
    }
    for filler in [" x", " -v", "/", "/.", "/x/..", "''", " {a,b}"] {
        let padded = denied[0].clone() + &filler.repeat(10_000);
        assert_eq!(judge(&padded).verdict(), Verdict::Deny, "{filler:?}");
    }
}

#[test]
fn the_length_limit_is_exact() {
    let fits = format!("echo '{}'", "x".repeat((1 << 20) - 7));
    assert_eq!(judge(&fits).verdict(), Verdict::Allow);
    let judgement = judge(&(fits + " "));
    assert_eq!(judgement.verdict(), Verdict::Deny);
    assert!(judgement.reason().contains("1 MiB"));
}

#[test]
fn a_long_ordinary_script_is_judged_in_full() {
    let heredoc = format!(
        "cat > a.txt <<END\n{}END",
        "a line of $text\n".repeat(20_000)
    );
    assert_eq!(judge(&heredoc).verdict(), Verdict::Ask);
    let script = "grep -n 'a pattern' src/lib.rs | head -n 5\n".repeat(3000);
    assert_eq!(judge(&script).segments().len(), 6000);
}

#[test]
fn a_short_string_that_expands_without_end_is_denied() {
    let calls: String = (0..40)
        .map(|it| format!("f{it}() {{ f{0}; f{0}; }}\n", it + 1))
        .collect();
    for command in [
        format!("echo {}", "{a,b}".repeat(40)),
        format!("x=aaaa; {}", "x=$x$x; ".repeat(60)),
        calls + "f0",
        "strace -a ".repeat(50),
        "x='eval \"$x\"'; eval \"$x\"".to_owned(),
    ] {
        let judgement = judge(&command);
        assert_eq!(judgement.verdict(), Verdict::Deny, "{command}");
        assert!(judgement.reason().contains("to judge"), "{command}");
    }
}

#[test]
fn a_nul_byte_is_refused() {
    assert!(judge("ls\0").reason().contains("NUL"));
}
