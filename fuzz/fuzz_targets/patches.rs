//! Patches, edits, merges and the decoding of text.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match input {
        [b'p', rest @ ..] => pinfold_files::fuzzing::patch(rest),
        [b'd', rest @ ..] => pinfold_files::fuzzing::diff(rest),
        [b'e', rest @ ..] => pinfold_files::fuzzing::edit(rest),
        [b't', rest @ ..] => pinfold_files::fuzzing::text(rest),
        [b'm', rest @ ..] => pinfold::draft::fuzzing::merge(rest),
        _ => None,
    };
});
