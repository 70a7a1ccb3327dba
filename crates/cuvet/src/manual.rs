//! Tests of the manual as text: its links, its command lines and its generated pages. `cargo xtask docs` rewrites those.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use clap::error::ErrorKind;
use clap::{Arg, Command, CommandFactory, Parser};

use crate::{Cli, explain};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let beside = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(|name| root().join(name));
    files_in(&root().join("docs"))
        .into_iter()
        .chain(beside)
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

fn prose(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").step_by(2).flat_map(str::lines)
}

fn links(page: &str) -> impl Iterator<Item = &str> {
    let targets = prose(page).flat_map(|line| line.split("](").skip(1)).filter_map(|rest| rest.split(')').next());
    targets.filter(|target| !target.starts_with("https://"))
}

/// As GitHub and mdBook make it.
fn anchor(heading: &str) -> String {
    let kept = heading.trim_start_matches('#').trim().chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_page_or_a_heading() {
    let (book, mut broken) = (root().join("docs"), Vec::new());
    for (path, page) in pages() {
        for link in links(&page) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { Ok(path.clone()) } else { path.with_file_name(file).canonicalize() };
            // The book holds nothing from outside its folder.
            let target = target.ok().filter(|target| target.starts_with(&book) || !path.starts_with(&book));
            let is_there = target.and_then(|target| fs::read_to_string(target).ok()).is_some_and(|text| {
                section.is_empty() || prose(&text).any(|line| line.starts_with('#') && anchor(line) == section)
            });
            broken.extend((!is_there).then(|| format!("{}: {link}", path.display())));
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_contents_list_every_page() {
    let (book, contents) = (root().join("docs"), fs::read_to_string(root().join("docs/SUMMARY.md")).unwrap());
    let listed: BTreeSet<_> = links(&contents).chain(["SUMMARY.md"]).map(|link| book.join(link)).collect();
    let missing: Vec<_> = files_in(&book).into_iter().filter(|page| !listed.contains(page)).collect();
    assert!(missing.is_empty(), "{missing:#?}");
}

#[test]
fn every_command_is_understood() {
    let text: String = pages().map(|(_, page)| page).collect();
    let in_blocks = text.split("```").skip(1).step_by(2).flat_map(str::lines).map(|line| line.trim_start_matches("$ "));
    let in_tables = text.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let mut count = 0;
    // One with brackets is a synopsis.
    for line in in_blocks.chain(in_tables).filter(|line| line.starts_with("cuvet ") && !line.contains(['[', '<'])) {
        let command = ["  ", " > ", " # "].iter().fold(line, |line, end| line.split(end).next().unwrap());
        let error = Cli::try_parse_from(cuvet_toolchain::split_flags(command).unwrap()).err();
        let is_understood = |error: &clap::Error| error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand;
        assert!(error.as_ref().is_none_or(is_understood), "{command}: {error:?}");
        count += 1;
    }
    assert!(count > 30, "{count}");
}

#[test]
fn each_run_time_rule_says_what_and_why_and_has_an_example() {
    for rule in cuvet_report::Rule::ALL {
        let documentation = rule.documentation();
        let before_example = documentation.split_once("\n\n```").map(|(before, _)| before);
        assert!(before_example.is_some_and(|text| text.contains("\n\n")), "{}", rule.name());
    }
}

fn option_row(argument: &Arg) -> String {
    let mut help = argument.get_help().map(ToString::to_string).unwrap_or_default();
    if argument.get_action().takes_values() {
        let values: Vec<_> =
            argument.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
        help += &if values.is_empty() { String::new() } else { format!(" (one of {})", values.join(", ")) };
        help.extend(argument.get_default_values().iter().map(|value| format!(" [default: {}]", value.display())));
    }
    format!("| `{argument}` | {} |\n", help.trim())
}

fn option_rows(command: &Command) -> Vec<String> {
    let shown = command.get_arguments().filter(|argument| !argument.is_hide_set() && !argument.is_global_set());
    shown.filter(|argument| argument.get_id() != "help").map(option_row).collect()
}

fn table(rows: &[String]) -> String {
    if rows.is_empty() { String::new() } else { format!("\n| option | meaning |\n| --- | --- |\n{}", rows.concat()) }
}

fn describe_subcommands(parent: &Command, common: &[String], page: &mut String) {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set() && command.get_name() != "help") {
        let (name, about) = (command.get_bin_name().unwrap(), command.get_about().unwrap());
        let (shared, own): (Vec<_>, Vec<_>) = option_rows(command).into_iter().partition(|row| common.contains(row));
        let shared: Vec<_> = shared.iter().filter_map(|row| row.split(['`', ' ']).nth(2)).collect();
        *page += &format!("\n## `{name}`\n\n{about}.");
        *page += &match shared[..] {
            [] => "\n".into(),
            _ => format!(" It takes the common options `{}`.\n", shared.join("`, `")),
        };
        *page += &table(&own);
        describe_subcommands(command, common, page);
    }
}

fn options_page() -> String {
    let mut cli = Cli::command();
    cli.build();
    let [check, lint] = ["check", "lint"].map(|name| option_rows(cli.find_subcommand(name).unwrap()));
    let common: Vec<_> = check.into_iter().filter(|row| lint.contains(row)).collect();
    let global: Vec<_> = cli.get_arguments().filter(|argument| argument.is_global_set()).map(option_row).collect();
    let mut page = format!(
        "<!-- Written by `cargo xtask docs` from the command line's help. -->\n# Options\n\n\
         `cuvet COMMAND --help` prints the same. [Commands](commands.md) has the exit statuses.\n\n\
         ## Every command\n{}\n## Common options\n{}",
        table(&global),
        table(&common)
    );
    describe_subcommands(&cli, &common, &mut page);
    page
}

#[test]
fn the_generated_pages_are_current() {
    let book = root().join("docs");
    let rules = explain::pages();
    let contents = fs::read_to_string(book.join("SUMMARY.md")).unwrap();
    let mut contents: String = contents.split_inclusive('\n').filter(|line| !line.starts_with("  - [`")).collect();
    contents.extend(rules.keys().map(|name| format!("  - [`{name}`](rules/{name}.md)\n")));
    let fixed = [
        ("SUMMARY.md", contents),
        ("how-to/inconclusive.md", explain::UNCHECKED.into()),
        ("reference/limits.md", cuvet_report::Limits::DEFAULT.to_markdown()),
        ("reference/options.md", options_page()),
        ("rules/README.md", explain::index(&rules)),
    ];
    let of_rules = rules.iter().map(|(name, page)| (book.join(format!("rules/{name}.md")), page.text(name)));
    let generated: Vec<_> = fixed.map(|(name, text)| (book.join(name), text)).into_iter().chain(of_rules).collect();
    let is_writing = env::var_os("CUVET_WRITE_MANUAL").is_some();
    for page in files_in(&book.join("rules")).into_iter().filter(|page| generated.iter().all(|(path, _)| path != page))
    {
        assert!(is_writing, "{} has no rule: run `cargo xtask docs`", page.display());
        fs::remove_file(page).unwrap();
    }
    for (path, text) in generated {
        if is_writing {
            fs::write(&path, &text).unwrap();
        }
        assert_eq!(fs::read_to_string(&path).ok(), Some(text), "{}: run `cargo xtask docs`", path.display());
    }
}
