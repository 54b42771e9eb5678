//! Rules, settings, and the other files and variables that decide what is allowed.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match input {
        [b'c', rest @ ..] => pinfold_shell::fuzzing::rule(rest),
        [b'h', rest @ ..] => pinfold_gate::fuzzing::host_rule(rest),
        [b'm', rest @ ..] => pinfold_gate::fuzzing::mirror_file(rest),
        [b'i', rest @ ..] => pinfold_policy::fuzzing::ignore_file(rest),
        [b'g', rest @ ..] => pinfold_policy::fuzzing::git_config(rest),
        [b'x', rest @ ..] => pinfold_policy::fuzzing::git_index(rest),
        [b'v', rest @ ..] => pinfold_policy::fuzzing::variable(rest),
        [b'k', rest @ ..] => pinfold_policy::fuzzing::masking(rest),
        [b's', rest @ ..] => pinfold::settings::fuzzing::file(rest),
        [b'f', rest @ ..] => pinfold::settings::fuzzing::flags(rest),
        [b'j', rest @ ..] => pinfold::settings::fuzzing::foreign_file(rest),
        [b'd', rest @ ..] => pinfold::agent::fuzzing::document(rest),
        _ => None,
    };
});
