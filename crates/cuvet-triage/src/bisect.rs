//! Finds the versions in which a failure begins and ends.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Right,
    Wrong,
    /// It cannot build the program, is inconclusive, or fails in another way.
    Unknown,
}

/// Indices of versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The last right one before the failure.
    pub good: Option<usize>,
    /// The first wrong one.
    pub bad: usize,
    /// The first right one after the failure.
    pub fixed: Option<usize>,
}

/// The run of wrong versions around `wrong`, among `count` versions.
pub(crate) fn span(count: usize, wrong: usize, mut judge: impl FnMut(usize) -> Standing) -> Span {
    let (bad, good) = edge((0..=wrong).rev().collect(), &mut judge);
    let (_, fixed) = edge((wrong..count).collect(), &mut judge);
    Span { good, bad, fixed }
}

/// The last wrong version and the first right one along `order`, which starts with a wrong one. Steps start small,
/// because a fault that is mended may come back later.
fn edge(mut order: Vec<usize>, judge: &mut impl FnMut(usize) -> Standing) -> (usize, Option<usize>) {
    let (mut wrong, mut right, mut step) = (0, None, 1);
    loop {
        let next = right.map_or((wrong + step).min(order.len() - 1), |right: usize| wrong.midpoint(right));
        if next == wrong {
            return (order[wrong], right.map(|right| order[right]));
        }
        match judge(order[next]) {
            Standing::Wrong => (wrong, step) = (next, step * 2),
            Standing::Right => right = Some(next),
            Standing::Unknown => {
                order.remove(next);
                right = right.map(|right| right - 1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span_of(history: &str, start: usize) -> (Option<usize>, usize, Option<usize>) {
        let Span { good, bad, fixed } = span(history.len(), start, |index| match history.as_bytes()[index] {
            b'+' => Standing::Right,
            b'-' => Standing::Wrong,
            _ => Standing::Unknown,
        });
        (good, bad, fixed)
    }

    #[test]
    fn both_ends_are_found_from_any_wrong_version() {
        (2..9).for_each(|start| assert_eq!(span_of("++-------++", start), (Some(1), 2, Some(9))));
        assert_eq!(span_of("---", 1), (None, 0, None));
    }

    #[test]
    fn unknown_versions_and_a_later_relapse_are_passed_over() {
        assert_eq!(span_of("+?--?+----", 3), (Some(0), 2, Some(5)));
    }
}
