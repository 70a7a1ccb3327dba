//! How far a campaign has come with one target, seed and shard.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Language, ProofOutcome, Target};

/// One of `count` parts of the programs, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Default for Shard {
    fn default() -> Self {
        Self { index: 1, count: 1 }
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.split_once('/').and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
        let shard = parsed.map(|(index, count)| Self { index, count });
        let shard = shard.filter(|shard| (1..=shard.count).contains(&shard.index));
        shard.ok_or_else(|| format!("`{text}` is not a shard: write I/N, with I from 1 to N"))
    }
}

impl TryFrom<String> for Shard {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.index, self.count)
    }
}

/// Programs go by their places in the shard.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub programs: u64,
    /// How many a compiler got wrong.
    pub faulty: u64,
    #[serde(default)]
    pub proofs: ProofCounts,
    next: u64,
    /// Handed out, and not yet tested.
    open: Vec<Range<u64>>,
    /// Faulty, and not yet reduced.
    suspects: BTreeSet<u64>,
}

/// Of the programs that were right for their random input.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ProofCounts {
    pub attempted: u64,
    pub proved: u64,
    /// These are among the faulty.
    pub refuted: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub target: Target,
    pub seed: u64,
    pub shard: Shard,
    pub seconds: f64,
    pub tallies: BTreeMap<Language, Tally>,
    /// How many programs could not be checked, for each reason.
    pub unchecked: BTreeMap<String, u64>,
}

impl Run {
    pub(crate) fn new(target: Target, seed: u64, shard: Shard) -> Self {
        Self { target, seed, shard, seconds: 0.0, tallies: BTreeMap::new(), unchecked: BTreeMap::new() }
    }

    /// Two runs with one name test the same programs in the same way.
    pub fn name(&self) -> String {
        format!("{}, seed {}, shard {}", self.target, self.seed, self.shard)
    }

    pub fn programs(&self) -> u64 {
        self.tallies.values().map(|tally| tally.programs).fold(0, u64::saturating_add)
    }

    pub fn faulty(&self) -> u64 {
        self.tallies.values().map(|tally| tally.faulty).fold(0, u64::saturating_add)
    }

    pub fn proofs(&self, count: fn(ProofCounts) -> u64) -> u64 {
        self.tallies.values().map(|tally| count(tally.proofs)).fold(0, u64::saturating_add)
    }

    /// How many faulty programs are left for a campaign that resumes.
    pub fn unreduced(&self) -> u64 {
        self.tallies.values().map(|tally| tally.suspects.len() as u64).sum()
    }

    pub fn unchecked_programs(&self) -> u64 {
        self.unchecked.values().copied().fold(0, u64::saturating_add)
    }

    pub(crate) fn tally(&mut self, language: Language) -> &mut Tally {
        self.tallies.entry(language).or_default()
    }

    /// The seed of the program at this place.
    pub(crate) fn program_seed(&self, place: u64) -> u64 {
        let number = place.wrapping_mul(self.shard.count.into()).wrapping_add((self.shard.index - 1).into());
        let start = fastrand::Rng::with_seed(self.seed).u64(..);
        fastrand::Rng::with_seed(start.wrapping_add(number)).u64(..)
    }
}

impl Tally {
    pub(crate) fn hand_out(&mut self, count: u64) -> Range<u64> {
        let places = self.next..self.next.saturating_add(count);
        self.next = places.end;
        self.open.push(places.clone());
        places
    }

    /// What an interruption left undone.
    pub(crate) fn unfinished(&self) -> (Vec<Range<u64>>, Vec<u64>) {
        (self.open.clone(), self.suspects.iter().copied().collect())
    }

    pub(crate) fn tested(&mut self, places: &Range<u64>, suspects: &[u64]) {
        self.open.retain(|open| open != places);
        self.programs += places.clone().count() as u64;
        self.faulty += suspects.len() as u64;
        self.suspects.extend(suspects);
    }

    pub(crate) fn count_proof(&mut self, outcome: &ProofOutcome) {
        let ProofCounts { attempted, proved, refuted } = &mut self.proofs;
        *attempted = attempted.saturating_add(1);
        *proved = proved.saturating_add(matches!(outcome, ProofOutcome::Proved).into());
        *refuted = refuted.saturating_add(matches!(outcome, ProofOutcome::Refuted(..)).into());
    }

    pub(crate) fn settled(&mut self, suspect: u64) {
        self.suspects.remove(&suspect);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seeds(seed: u64, shard: &str, count: u64) -> BTreeSet<u64> {
        let target = Target { with: String::new(), arch: Default::default(), flags: Vec::new() };
        let run = Run::new(target, seed, shard.parse().unwrap());
        (0..count).map(|place| run.program_seed(place)).collect()
    }

    #[test]
    fn the_shards_of_a_seed_make_up_its_programs_and_share_none_with_another_seed() {
        let parts: Vec<u64> = ["1/3", "2/3", "3/3"].iter().flat_map(|shard| seeds(7, shard, 50)).collect();
        assert_eq!((parts.len(), BTreeSet::from_iter(parts)), (150, seeds(7, "1/1", 150)));
        assert!(seeds(7, "1/1", 1000).is_disjoint(&seeds(8, "1/1", 1000)));
        for bad in ["0/3", "4/3", "1/0", "1", "a/b", "-1/2"] {
            assert!(bad.parse::<Shard>().is_err(), "{bad}");
        }
    }
}
