//! `cuvet explain`: the manual of the rules, as Markdown.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::Args;
use cuvet_report::{Rule, Severity};

#[derive(Args, Debug)]
pub(crate) struct Explain {
    /// Such as divergent-barrier [default: list them all]
    rule: Option<String>,
}

/// A name may belong to a rule of each kind.
#[derive(Default)]
struct Page {
    lint: Option<&'static cuvet_lint::Rule>,
    run_time: Option<Rule>,
}

impl Explain {
    pub(crate) fn execute(self) -> Result<()> {
        let mut pages = BTreeMap::<String, Page>::new();
        cuvet_lint::Rule::ALL.iter().for_each(|rule| pages.entry(rule.name()).or_default().lint = Some(rule));
        for rule in Rule::ALL {
            pages.entry(rule.name().into()).or_default().run_time = Some(*rule);
        }
        let text = match &self.rule {
            Some(name) => pages
                .get(name)
                .with_context(|| format!("no rule is named `{name}`: `cuvet explain` lists them"))?
                .text(name),
            None => index(&pages),
        };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}

impl Page {
    fn text(&self, name: &str) -> String {
        let lint =
            self.lint.map(|rule| format!("\n## In `cuvet lint` ({})\n\n{}\n", level(rule), rule.documentation()));
        let run_time = self.run_time.map(|rule| {
            let (documentation, advice) = (rule.documentation(), rule.advice());
            format!("\n## In {}\n\n{documentation}\n\nWhat to do: {advice}.\n", commands(rule))
        });
        format!("# {name}\n{}", [run_time, lint].into_iter().flatten().collect::<String>())
    }
}

fn commands(rule: Rule) -> &'static str {
    use Rule::*;
    match rule {
        Repaired => "`cuvet cc`",
        ConversionRange | StrictAliasing | ProgramFailure | WrongCode | MissingWait | GpuDiffers => "`cuvet check`",
        Schedule | Contraction | Approximation | Unspecified => "`cuvet check`",
        _ => "`cuvet check` and `cuvet run --sanitize`",
    }
}

fn level(rule: &cuvet_lint::Rule) -> &'static str {
    match rule.severity() {
        _ if !rule.is_default() => "opt-in",
        Severity::Error => "error",
        _ => "warning",
    }
}

fn index(pages: &BTreeMap<String, Page>) -> String {
    let mut text =
        "# Rules\n\n`cuvet explain RULE` prints a rule's page.\n\n| rule | at run time | lint |\n| --- | --- | --- |\n"
            .to_owned();
    for (name, page) in pages {
        let run_time =
            page.run_time.map(|rule| if rule == Rule::Repaired { "in `cuvet cc`" } else { "yes" }).unwrap_or_default();
        text += &format!("| [{name}]({name}.md) | {run_time} | {} |\n", page.lint.map_or("", level));
    }
    text
}
