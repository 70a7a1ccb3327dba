//! One report for runs of a program on several architectures.

use serde::{Deserialize, Serialize};

use crate::{Report, Verdict};

/// A modelled GPU, and how the program fared on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Architecture {
    /// Such as `sm_90`.
    pub name: String,
    /// Whether cuvet's model of it has been held against a real GPU.
    pub hardware_checked: bool,
    pub verdict: Verdict,
}

/// Each distinct item, with the names of the runs that have it.
fn gather<T: Clone>(
    runs: &[Report],
    items: impl Fn(&Report) -> Vec<T>,
    is_same: impl Fn(&T, &T) -> bool,
) -> Vec<(T, String)> {
    let mut gathered: Vec<(T, Vec<&str>)> = Vec::new();
    for run in runs {
        let names = run.architectures.iter().map(|architecture| architecture.name.as_str());
        for item in items(run) {
            match gathered.iter_mut().find(|(earlier, _)| is_same(earlier, &item)) {
                Some((_, earlier)) => earlier.extend(names.clone()),
                None => gathered.push((item, names.clone().collect())),
            }
        }
    }
    gathered.into_iter().map(|(item, names)| (item, names.join(", "))).collect()
}

impl Report {
    /// Says which GPU this finished report is about.
    pub fn name_architecture(&mut self, name: String, hardware_checked: bool) {
        self.architectures = vec![Architecture { name, hardware_checked, verdict: self.verdict() }];
    }

    /// Joins reports that each name their architecture. What several have in common is listed once.
    pub fn across(runs: Vec<Self>) -> Self {
        let runs = match <[Self; 1]>::try_from(runs) {
            Ok([only]) => return only,
            Err(runs) => runs,
        };
        let findings = gather(&runs, |run| run.findings.clone(), |a, b| a.repeats(b));
        let gaps = gather(&runs, Self::all_gaps, |a, b| (&a.what, &a.why) == (&b.what, &b.why));
        let mut all = Self::default();
        all.findings.extend(findings.into_iter().map(|(finding, names)| finding.with_note(format!("on {names}"))));
        for (mut gap, names) in gaps {
            gap.what += &format!(" on {names}");
            all.gaps.push(gap);
        }
        for run in runs {
            all.absorb(Self { proofs: run.proofs.clone(), ..Self::default() });
            let Self { coverage, levels, uses_libraries, suppressed, limits, architectures, silenced, targets, .. } =
                run;
            all.absorb(Self { coverage, levels, uses_libraries, suppressed, limits, targets, ..Self::default() });
            all.architectures.extend(architectures);
            all.silenced += silenced;
        }
        all
    }
}
