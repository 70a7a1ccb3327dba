//! Each file in `cases` marks every finding that it should get with `//~ SEVERITY RULE` on its line. A warning that
//! stands for several in one function counts on each of their lines.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use cuvet_lint::{Linter, Request, Rule, select_rules};
use cuvet_toolchain::Home;

#[test]
fn the_findings_are_those_that_are_marked() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let mut marked = BTreeSet::new();
    for path in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()) {
        for (line, text) in (1..).zip(fs::read_to_string(&path).unwrap().lines()) {
            let name = path.file_name().unwrap().display();
            marked.extend(text.split("//~").skip(1).map(|mark| format!("{name}:{line} {}", mark.trim())));
        }
    }
    for rule in Rule::ALL {
        assert!(marked.iter().any(|mark| mark.ends_with(&rule.name())), "no case shows {}", rule.name());
    }

    let request = Request { paths: vec![folder], with: Some("nvcc@13.0".into()), ..Request::default() };
    let mut linter = Linter::new(&Home::from_env().unwrap(), &request, 2).unwrap();
    linter.rules = select_rules(&["all".into()], &[]).unwrap();
    let report = linter.run().unwrap();
    assert_eq!(report.gaps, []);
    let found = BTreeSet::from_iter(report.findings.iter().flat_map(|finding| {
        let severity = format!("{:?}", finding.severity).to_lowercase();
        let is_folded = finding.message.contains(" more in `");
        let places = finding.locations.iter().take(if is_folded { usize::MAX } else { 1 });
        places.map(move |at| {
            format!("{}:{} {severity} {}", at.file.file_name().unwrap().display(), at.line, finding.rule)
        })
    }));
    let (missed, unmarked) = (Vec::from_iter(marked.difference(&found)), Vec::from_iter(found.difference(&marked)));
    assert!(missed.is_empty() && unmarked.is_empty(), "missed: {missed:#?}\nnot marked: {unmarked:#?}");
}
