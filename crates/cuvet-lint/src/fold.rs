//! One warning for a function's unchecked calls, and one for its launches, where each would have its own.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use cuvet_report::{Finding, Silencer};

use crate::rules::{Found, MAX_LOCATIONS};

/// A silenced finding stays apart, so that a comment on one line does not hide the rest of its function.
pub(crate) fn fold(all: Vec<Found>, silencer: &mut Silencer<'_>) -> Vec<Finding> {
    let (mut findings, mut groups) = (Vec::new(), BTreeMap::<_, (Finding, Vec<Finding>)>::new());
    for Found { finding, group, .. } in all {
        let Some(group) = group.filter(|_| !silencer.covers(&finding)) else {
            findings.push(finding);
            continue;
        };
        match groups.entry((finding.rule.to_string(), group)) {
            Entry::Vacant(place) => drop(place.insert((finding, Vec::new()))),
            Entry::Occupied(mut place) => place.get_mut().1.push(finding),
        }
    }
    for ((_, group), (mut first, others)) in groups {
        if !others.is_empty() {
            first.message += &format!(" (and {} more in `{}`)", others.len(), group.function);
            first.locations.truncate(1);
        }
        for other in others {
            let shown = other.locations.into_iter().next().filter(|_| first.locations.len() < MAX_LOCATIONS);
            first.locations.extend(shown.map(|location| location.with_label(other.message)));
        }
        findings.push(first);
    }
    findings
}
