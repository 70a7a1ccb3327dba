//! `cuvet explain`: the manual of the rules, as Markdown.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use clap::Args;
use cuvet_report::{Rule, RuleHelp, RuleId, Severity};

/// The page for the lines that a report starts with `unchecked:`.
pub(crate) const UNCHECKED: &str = include_str!("unchecked.md");

#[derive(Args, Debug)]
pub(crate) struct Explain {
    /// Such as divergent-barrier [default: list them all]
    rule: Option<String>,
}

/// A name may belong to a rule of each kind.
#[derive(Default)]
pub(crate) struct Page {
    lint: Option<&'static cuvet_lint::Rule>,
    run_time: Option<Rule>,
}

impl Explain {
    pub(crate) fn execute(self) -> Result<()> {
        let pages = pages();
        let text = match self.rule.map(|name| RuleId::named(&name)) {
            Some(rule) if ["unchecked", "inconclusive"].contains(&rule.name()) => without_links(UNCHECKED, "how-to"),
            Some(rule) if pages.contains_key(rule.name()) || rule.is_clang_tidy() => help(&rule).page,
            Some(rule) => {
                let similar: Vec<_> = pages.keys().filter(|name| name.contains(rule.name())).cloned().collect();
                ensure!(similar.is_empty(), "no rule is named `{rule}`; try {}", similar.join(", "));
                bail!("no rule is named `{rule}`; `cuvet explain` lists them")
            }
            None => without_links(&index(&pages), "rules"),
        };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }
}

pub(crate) fn pages() -> BTreeMap<String, Page> {
    let mut pages = BTreeMap::<String, Page>::new();
    cuvet_lint::Rule::ALL.iter().for_each(|rule| pages.entry(rule.name()).or_default().lint = Some(rule));
    Rule::ALL.iter().for_each(|rule| pages.entry(rule.name().into()).or_default().run_time = Some(*rule));
    pages
}

/// A rule with no page of ours is one of clang-tidy's checks.
pub(crate) fn help(rule: &RuleId) -> RuleHelp {
    let Some(page) = pages().remove(rule.name()) else {
        let summary = format!("`cuvet lint --tidy` reports clang-tidy's check `{rule}`.");
        let page = format!("# {rule}\n\n{summary} See <https://clang.llvm.org/extra/clang-tidy/checks/list.html>.\n");
        return RuleHelp { summary, page };
    };
    let documentation = page.run_time.map(Rule::documentation).or(page.lint.map(cuvet_lint::Rule::documentation));
    let documentation = documentation.unwrap_or_default();
    let summary = documentation.split("\n\n").next().unwrap_or_default();
    RuleHelp { summary: without_links(summary, "rules"), page: without_links(&page.text(rule.name()), "rules") }
}

/// A relative link leads nowhere outside the manual. The page that it names follows its text, unless that is a rule's.
fn without_links(page: &str, folder: &str) -> String {
    let (mut text, mut rest) = (String::new(), page);
    while let Some((before, after)) = rest.split_once("](") {
        let link = before.rsplit_once('[').zip(after.split_once(')'));
        // Code has such brackets too, as in a lambda.
        let Some(((start, label), (target, end))) = link.filter(|(_, (target, _))| target.contains(".md")) else {
            text.extend([before, "]("]);
            rest = after;
            continue;
        };
        text.extend([start, label]);
        let file = target.split('#').next().unwrap_or(target);
        match file.strip_prefix("../") {
            Some(file) => text += &format!(" (docs/{file})"),
            None if folder != "rules" => text += &format!(" (docs/{folder}/{file})"),
            None => {}
        }
        rest = end;
    }
    text + rest
}

impl Page {
    pub(crate) fn text(&self, name: &str) -> String {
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

pub(crate) fn index(pages: &BTreeMap<String, Page>) -> String {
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
