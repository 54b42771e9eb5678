//! Shell strings, which are judged and never run.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match input {
        [b'v', rest @ ..] => pinfold_shell::fuzzing::verdict(rest),
        [b'd', rest @ ..] => pinfold_shell::fuzzing::denial(rest),
        _ => None,
    };
});
