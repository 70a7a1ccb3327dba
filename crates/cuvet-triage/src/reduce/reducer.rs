//! Delta debugging over passes.

use std::ops::Range;
use std::thread;

use rustc_hash::FxHashSet;

/// One way to make a case simpler. Every change must be a step towards an end, so that reduction stops.
pub trait Pass<Case>: Sync {
    fn name(&self) -> &'static str;

    /// At how many places it applies.
    fn count(&self, case: &Case) -> usize;

    /// The case with these places changed; `None` if that makes no case.
    fn apply(&self, case: &Case, places: Range<usize>) -> Option<Case>;

    /// A change that was refused is not tried again while this stays the same. With `None` it always is.
    fn identity(&self, _case: &Case, _places: Range<usize>) -> Option<u64> {
        None
    }
}

pub struct Reducer<'a, Case> {
    pub passes: &'a [&'a dyn Pass<Case>],
    /// Whether a case still fails in the same way.
    pub fails: &'a (dyn Fn(&Case) -> bool + Sync),
    /// How many cases are tested at once. The result does not depend on it.
    pub threads: usize,
}

impl<Case: Send + Sync + PartialEq> Reducer<'_, Case> {
    /// `improved` is shown each simpler case with its pass's name, and may stop the reduction with an error.
    pub fn run<E>(&self, mut best: Case, mut improved: impl FnMut(&Case, &str) -> Result<(), E>) -> Result<Case, E> {
        let (mut idle, mut refused) = (0, FxHashSet::default());
        for pass in self.passes.iter().cycle() {
            if idle == self.passes.len() {
                break;
            }
            idle += 1;
            let mut width = pass.count(&best);
            while width > 0 {
                // From the end, so that a change leaves the places that are still to come as they are.
                let mut end = pass.count(&best);
                while end > 0 {
                    let ranges = (1..=end).rev().step_by(width).map(|end| end.saturating_sub(width)..end);
                    let identity = |places: &Range<usize>| pass.identity(&best, places.clone());
                    let is_new = |places: &Range<usize>| identity(places).is_none_or(|key| !refused.contains(&key));
                    let ranges: Vec<_> = ranges.filter(is_new).take(self.threads.max(1)).collect();
                    end = ranges.last().map_or(0, |last| last.start);
                    let found = self.first_failing(*pass, &best, ranges.clone());
                    // One thread would not have tried those after the first that works.
                    let is_refused = |places: &&Range<usize>| found.as_ref().is_none_or(|found| places.start > found.0);
                    refused.extend(ranges.iter().filter(is_refused).filter_map(identity));
                    if let Some((start, simpler)) = found {
                        improved(&simpler, pass.name())?;
                        (end, idle, best) = (start.min(pass.count(&simpler)), 0, simpler);
                    }
                }
                width = (width / 4).max((width > 1).into()).min(pass.count(&best));
            }
        }
        Ok(best)
    }

    fn first_failing(&self, pass: &dyn Pass<Case>, case: &Case, ranges: Vec<Range<usize>>) -> Option<(usize, Case)> {
        let attempt = |places: Range<usize>| {
            let start = places.start;
            pass.apply(case, places).filter(|simpler| simpler != case && (self.fails)(simpler)).map(|new| (start, new))
        };
        thread::scope(|scope| {
            let attempts: Vec<_> = ranges.into_iter().map(|places| scope.spawn(move || attempt(places))).collect();
            let results =
                attempts.into_iter().map(|one| one.join().unwrap_or_else(|why| std::panic::resume_unwind(why)));
            results.flatten().next()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Remove;

    impl Pass<Vec<u32>> for Remove {
        fn name(&self) -> &'static str {
            "remove"
        }

        fn count(&self, case: &Vec<u32>) -> usize {
            case.len()
        }

        fn apply(&self, case: &Vec<u32>, places: Range<usize>) -> Option<Vec<u32>> {
            Some([&case[..places.start], &case[places.end..]].concat())
        }
    }

    #[test]
    fn only_what_the_failure_needs_is_left_whatever_the_threads() {
        let fails = |case: &Vec<u32>| case.contains(&3) && case.contains(&77);
        for threads in [1, 3] {
            let reducer = Reducer { passes: &[&Remove], fails: &fails, threads };
            assert_eq!(reducer.run((0..100).collect(), |_, _| Ok::<_, ()>(())), Ok(vec![3, 77]));
        }
    }
}
