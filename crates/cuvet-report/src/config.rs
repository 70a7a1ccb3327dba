//! `cuvet.toml`.

use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;

use crate::{Library, Rule, RuleId};

const FILE_NAME: &str = "cuvet.toml";
const VERSION: i64 = 1;

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {reason}", path.display())]
pub struct ConfigError {
    pub path: PathBuf,
    pub reason: String,
}

/// A project's settings. The default is that of a project with no file.
#[derive(Clone, Debug, Default)]
pub struct Config {
    folder: PathBuf,
    silences: Vec<Silence>,
    pub lint: LintConfig,
    libraries: Vec<Library>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LintConfig {
    pub select: Vec<String>,
    pub ignore: Vec<String>,
}

/// An empty list matches everything.
#[derive(Clone, Debug)]
struct Silence {
    rules: Vec<String>,
    paths: Vec<GlobMatcher>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigFile {
    #[serde(rename = "version")]
    _version: i64,
    #[serde(default)]
    silence: Vec<Entry>,
    #[serde(default)]
    library: Vec<Library>,
    #[serde(default)]
    lint: LintConfig,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    rules: Vec<String>,
    paths: Vec<String>,
    #[serde(rename = "reason")]
    _reason: String,
}

impl Config {
    /// The nearest file at or above `input`, else the nearest at or above the working folder. It may name the
    /// `lint_rules` beside those of a run.
    pub fn discover(input: Option<&Path>, lint_rules: &[String]) -> Result<Self, ConfigError> {
        let starts = input.and_then(|input| fs::canonicalize(input).ok()).into_iter().chain(env::current_dir().ok());
        let mut files =
            starts.filter_map(|start| start.ancestors().map(|up| up.join(FILE_NAME)).find(|file| file.is_file()));
        files.next().map_or_else(|| Ok(Self::default()), |file| Self::read(&file, lint_rules))
    }

    pub fn read(path: &Path, lint_rules: &[String]) -> Result<Self, ConfigError> {
        let read = || {
            let text = crate::read_text(path).map_err(|error| error.to_string())?;
            let mut folder = std::path::absolute(path).map_err(|error| error.to_string())?;
            folder.pop();
            Self::parse(&text, fs::canonicalize(&folder).unwrap_or(folder), lint_rules)
        };
        read().map_err(|reason| ConfigError { path: path.into(), reason: reason.trim_end().into() })
    }

    fn parse(text: &str, folder: PathBuf, lint_rules: &[String]) -> Result<Self, String> {
        // The version comes first, because a later one may have keys that this one refuses.
        let table: toml::Table = toml::from_str(text).map_err(|error| error.to_string())?;
        match table.get("version").and_then(toml::Value::as_integer) {
            Some(VERSION) => {}
            Some(other) => return Err(format!("it has version {other}, and this cuvet reads version {VERSION}")),
            None => return Err(format!("it must start with `version = {VERSION}`")),
        }
        let document: ConfigFile = toml::from_str(text).map_err(|error| error.to_string())?;
        let silences =
            document.silence.into_iter().map(|entry| Silence::new(entry, lint_rules)).collect::<Result<_, _>>()?;
        document.library.iter().try_for_each(Library::validate)?;
        Ok(Self { folder, silences, lint: document.lint, libraries: document.library })
    }

    /// The project's own, and then the built-in ones that none of those replaces by name.
    pub fn libraries(&self) -> Vec<Library> {
        let is_kept = |built_in: &Library| self.libraries.iter().all(|own| own.name != built_in.name);
        self.libraries.iter().cloned().chain(Library::built_in().into_iter().filter(is_kept)).collect()
    }

    pub(crate) fn silences(&self, rule: &str, file: Option<&Path>) -> bool {
        let file = file.map(|file| fs::canonicalize(file).unwrap_or_else(|_| file.into()));
        let file = file.as_deref().map(|file| file.strip_prefix(&self.folder).unwrap_or(file));
        let covers = |glob: &GlobMatcher| file.is_some_and(|file| file.ancestors().any(|path| glob.is_match(path)));
        self.silences.iter().any(|Silence { rules, paths }| {
            (rules.is_empty() || rules.iter().any(|name| name == rule))
                && (paths.is_empty() || paths.iter().any(covers))
        })
    }
}

impl Silence {
    fn new(entry: Entry, lint_rules: &[String]) -> Result<Self, String> {
        if entry.rules.is_empty() && entry.paths.is_empty() {
            return Err("a [[silence]] needs `rules`, `paths` or both".into());
        }
        let is_known = |name: &String| {
            RuleId::named(name).is_clang_tidy()
                || lint_rules.contains(name)
                || Rule::ALL.iter().any(|rule| rule.name() == name)
        };
        if let Some(name) = entry.rules.iter().find(|name| !is_known(name)) {
            return Err(format!("no rule is called `{name}`; `cuvet explain` lists them"));
        }
        let compile = |pattern: &String| {
            if pattern.trim().is_empty() {
                return Err("a [[silence]] has an empty path; \".\" is the whole project".into());
            }
            // The empty pattern matches the project's folder, which is above each of its files.
            let pattern: PathBuf = Path::new(pattern).components().filter(|part| *part != Component::CurDir).collect();
            let pattern = &*pattern.to_string_lossy();
            let glob = GlobBuilder::new(pattern).literal_separator(true).build();
            glob.map(|glob| glob.compile_matcher()).map_err(|error| error.to_string())
        };
        Ok(Self { paths: entry.paths.iter().map(compile).collect::<Result<_, _>>()?, rules: entry.rules })
    }
}
