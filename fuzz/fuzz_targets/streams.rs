//! A model's replies, and the terminal's reading of them.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match input {
        [b'm', rest @ ..] => pinfold_model::fuzzing::reply(rest),
        [b'e', rest @ ..] => pinfold_model::fuzzing::refusal(rest),
        [b'f', rest @ ..] => pinfold_model::fuzzing::foreign_request(rest),
        [b'w', rest @ ..] => pinfold_tui::fuzzing::markdown(rest),
        [b'd', rest @ ..] => pinfold_tui::fuzzing::diff(rest),
        _ => None,
    };
});
