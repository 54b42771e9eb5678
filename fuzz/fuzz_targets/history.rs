//! Stored sessions and checkpoints.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match input {
        [b's', rest @ ..] => pinfold_agent::fuzzing::session(rest),
        [b'n', rest @ ..] => pinfold_checkpoint::fuzzing::name(rest),
        [b'r', rest @ ..] => pinfold_checkpoint::fuzzing::record(rest),
        _ => None,
    };
});
