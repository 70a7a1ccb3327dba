//! The part of the fuzzing that is quick and repeatable.

use cuvet_readers::Reader;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// A place, how many bytes go there, and what comes in their place.
fn edit() -> impl Strategy<Value = (Index, usize, Vec<u8>)> {
    let byte = || prop_oneof![any::<u8>(), select(b"\0\x01\x7f\xff 09-.,;[]{}'\"=@\n".to_vec())];
    let overwrite = prop::collection::vec(byte(), 1..9).prop_map(|new| (new.len(), new));
    let splice = (0..20usize, prop::collection::vec(byte(), 0..4));
    (any::<Index>(), prop_oneof![3 => overwrite, 1 => splice]).prop_map(|(at, (length, new))| (at, length, new))
}

#[test]
fn damaged_input_is_read_or_refused_with_a_reason() {
    for reader in Reader::ALL {
        reader.read(reader.sample()).unwrap_or_else(|error| panic!("{reader:?}: {error}"));
        let refused = std::cell::Cell::new(0);
        let config =
            Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(&prop::collection::vec(edit(), 1..5), |edits| {
            let mut input = reader.sample().to_vec();
            for (at, length, new) in edits {
                let start = at.index(input.len());
                input.splice(start..input.len().min(start + length), new);
            }
            if let Err(error) = reader.read(&input) {
                refused.set(refused.get() + 1);
                prop_assert!(!error.to_string().is_empty());
            }
            Ok(())
        });
        outcome.unwrap_or_else(|error| panic!("{reader:?}: {error}"));
        assert!((1..2000).contains(&refused.get()), "{reader:?} refused {refused:?} inputs");
    }
}
