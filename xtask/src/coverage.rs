//! Writes docs/reference/coverage.md from the tables that the lowerings and the runtime dispatch on.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Result, ensure};

use crate::workspace_root;

const PAGE: &str = "docs/reference/coverage.md";
const TEMPLATE: &str = include_str!("coverage.md");
const WIDTH: usize = 120;

/// With `check`, fails instead of changing the page.
pub(crate) fn regenerate(check: bool) -> Result<()> {
    let (path, page) = (workspace_root().join(PAGE), page());
    if check {
        ensure!(fs::read_to_string(&path)? == page, "{PAGE} is out of date; run `cargo xtask coverage`");
        return Ok(());
    }
    Ok(fs::write(path, page)?)
}

fn page() -> String {
    let mut calls: BTreeMap<Option<&str>, Vec<&str>> = BTreeMap::new();
    // The compiler's own hooks are not calls that a user writes.
    for call in cuvet_host::runtime_calls().into_iter().filter(|call| !call.name.starts_with("__")) {
        calls.entry(call.supported).or_default().push(call.name);
    }
    let lacking = calls.remove(&None).unwrap_or_default();
    let supported = calls.into_iter().map(|(group, names)| (group.unwrap_or_default(), names));
    let mut libraries: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (library, symbol) in cuvet_libs::served() {
        libraries.entry(library).or_default().push(symbol.trim_end_matches("_v2"));
    }
    libraries.values_mut().for_each(Vec::dedup);
    TEMPLATE
        .replace("{ptx instructions}", &paragraph(cuvet_ptx::supported_instructions()))
        .replace("{ptx registers}", &paragraph(cuvet_ptx::supported_special_registers()))
        .replace("{sass opcodes}", &table("opcodes", cuvet_sass::supported_opcodes()))
        .replace("{runtime calls}", &table("calls", supported))
        .replace("{library calls}", &table("functions", libraries.into_iter()))
        .replace("{lacking calls}", &paragraph(lacking))
}

fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    names.into_iter().map(|name| format!("`{name}`")).collect()
}

fn paragraph<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut lines: Vec<String> = Vec::new();
    for name in quoted(names) {
        match lines.last_mut().filter(|line| line.len() + name.len() < WIDTH) {
            Some(line) => *line += &format!(" {name}"),
            None => lines.push(name),
        }
    }
    lines.join("\n")
}

fn table<'a>(heading: &str, groups: impl Iterator<Item = (&'a str, Vec<&'a str>)>) -> String {
    let rows: String = groups.map(|(group, names)| format!("\n| {group} | {} |", quoted(names).join(" "))).collect();
    format!("| group | {heading} |\n| --- | --- |{rows}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_page_is_up_to_date() {
        super::regenerate(true).unwrap();
    }
}
