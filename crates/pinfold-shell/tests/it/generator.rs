//! Seeded shell strings that are safe to run.
//!
//! They name only builtins and the test's recording programs. None holds a `/`, so none can name
//! a program or a file by its path.

/// In a template, `C` stands for a command, `W` for a word, `P` for a recording program that is
/// not used elsewhere in the string, and `Q` for a command in single quotes.
#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "P W", "P W W", "echo W", ": W", "C; C", "C && C", "! C || C", "C | C", "C |& C", "C\nC",
    "P & C", "( C )", "{ C; }", "{ time C; }", "if C; then C; else C; fi", "v=W", "v=W; C",
    "for v in W W; do C; done", "case W in W|*) C;; esac", "case a in (a) C;& b) C;; esac",
    "[[ W == W ]]", "[[ a =~ (W|b) ]]", "[ W = W ]", "test W W", "printf %s W", "P <<< W",
    "P 2>&1 W", "{ P <<E\nW\nE\n}", "{ P <<-E\n\tW\n\tE\n}", "{ P <<'E'\nW\nE\n}",
    "{ P <<E; C\n\"W\"\nE\n}", "{ P # W\n}", "P \\\n W", "command P W", "env P W",
    "timeout 60 P W", "nice -n 1 P", "echo a | xargs P", "find . -maxdepth 0 -exec P {} \\;",
    "bash -c Q", "sh -c Q", "(exec P W)", "read v <<< W", "while read v; do C; done <<< a",
];

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "a", "'a b'", "\"$v\"", "$v", "WW", "$( C )", "\"$( C )\"", "\"a $(P) b\"", "`P`", "\"`P`\"",
    "`P \\`P\\``", "<( C )", "${u:-W}", "\"${u:-$(P)}\"", "${d#W}", "${d%%W}", "${d:+W}",
    "${d^W}", "'$(P)'", "\"\\$(P)\"", "\\`P\\`", "$'\\'$(P)'", "$\"$(P)\"", "$\\\n(P)", "{a,W}",
    "$((1 + 2))", "$((P) )", "a#W", "${#d}", "${d:1:1}",
];

/// Ways in which bash runs what looks like data. The variable `t` holds `a[$(ptrap)]`, where
/// `ptrap` is one more recording program.
#[rustfmt::skip]
const SLY_COMMANDS: &[&str] = &[
    "((t))", "[[ t -eq 1 ]]", "[[ $t -lt 1 ]]", "[[ -v $t ]]", "test -v \"$t\"", "[ $o \"$t\" ]",
    "printf -v \"$t\" a", "printf $o \"$t\" a", "read \"$t\" <<< a", "a[t]=1", "a=([t]=1)", "let t",
    "v=t; echo $((v))", "v=1; C; echo $((v))", "v=1; v=$t; echo $((v))", "eval Q", "trap Q EXIT",
    "v=t; false && v=1; echo $((v))", "v=t; (v=1); echo $((v))", "RANDOM=t", "OPTIND=$t",
    "v=1; for w in a b; do echo $((v)); v=t; done", "v=t\necho $((1%0)); v=1\necho $((v))",
    "for v in 1 t; do echo $((v)); done", "v=P; $v", "echo a >&\"$t\"", "P {a[t]}>&1", "bash <<< Q",
];

#[rustfmt::skip]
const SLY_WORDS: &[&str] = &[
    "$((t))", "$[t]", "$(($t))", "${a[t]}", "${d:t}", "${d:0:t}", "${!t}", "${t@P}",
    "\"${u:-'$(P)'}\"", "\"${u:-\"$\"(P)}\"", "\"${u:-\"$\\(P)\"}\"", "\"${u:-$'\\x24(P)'}\"",
    "\"${d#<(P)}\"", "\"${u:-W}\"", "$(( '$(P)' ))", "{$,}[t]", "\"`P \\\"W\\\"`\"",
];

#[rustfmt::skip]
const SPLINTERS: &[&str] = &[
    "'", "\"", "\\", "`", "$", "(", ")", "{", "}", "[", "]", "#", " #", "\n", "\\\n", ";", "&", "|",
    "<", " ", "\t", "$(", "${", "$'", "<<E", "\nE\n", "E", "!", "-", "=", ",", "*", "é", "\r",
    "$(pz)", "`pz`", ";pz;", "\npz\n", " pz ", "'$(pz)'", "t",
];

/// The recording programs. Only splinters name the last.
pub(crate) fn programs() -> impl Iterator<Item = String> {
    ('a'..='z').map(|letter| format!("p{letter}"))
}

pub(crate) struct Generator {
    state: u64,
    programs_used: usize,
    sly: bool,
}

impl Generator {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            state: seed,
            programs_used: 0,
            sly: false,
        }
    }

    /// SplitMix64.
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut mixed = self.state;
        mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % bound as u64) as usize
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.below(choices.len())]
    }

    /// A script in which every command is written out, unless it is `sly`.
    pub(crate) fn script(&mut self, sly: bool) -> String {
        (self.programs_used, self.sly) = (0, sly);
        let depth = 2 + self.below(3);
        self.fill("C", depth)
    }

    fn fill(&mut self, template: &str, depth: usize) -> String {
        let mut text = String::new();
        for character in template.chars() {
            let sly = self.sly && self.below(4) == 0;
            let inner = match character {
                // The `P` of `${t@P}` stands for itself.
                'P' if text.ends_with('@') => "P".to_owned(),
                'P' => {
                    self.programs_used += 1;
                    programs().nth(self.programs_used % 25).expect("a name")
                }
                'Q' => format!("'{}'", self.fill("C", depth).replace('\'', "'\\''")),
                'C' if depth == 0 => self.fill("P", 0),
                'W' if depth == 0 => "a".to_owned(),
                'C' | 'W' => {
                    let template = self.pick(match (character, sly) {
                        ('C', false) => COMMANDS,
                        ('C', true) => SLY_COMMANDS,
                        (_, false) => WORDS,
                        (_, true) => SLY_WORDS,
                    });
                    self.fill(template, depth - 1)
                }
                other => other.to_string(),
            };
            text.push_str(&inner);
        }
        text
    }

    /// Inserts or drops a few characters, which is where two parsers come to disagree.
    pub(crate) fn damage(&mut self, script: &str) -> String {
        let mut script = script.to_owned();
        for _ in 0..=self.below(3) {
            let at = script.floor_char_boundary(self.below(script.len() + 1));
            if at < script.len() && self.below(4) == 0 {
                script.remove(at);
            } else {
                script.insert_str(at, self.pick(SPLINTERS));
            }
        }
        script
    }
}

/// How many times the usual number of strings to try, from `PINFOLD_TEST_EFFORT`.
pub(crate) fn effort() -> usize {
    std::env::var("PINFOLD_TEST_EFFORT").map_or(1, |it| it.parse().expect("a whole number"))
}
