//! The target for cargo-fuzz. An input's first byte picks the reader.
#![no_main]

use cuvet_readers::Reader;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((&choice, input)) = input.split_first() {
        _ = Reader::ALL[usize::from(choice) % Reader::ALL.len()].read(input);
    }
});
