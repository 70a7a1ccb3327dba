//! Libraries whose idioms look like errors, as data: `suppressions.toml`, and the `[[library]]` tables of `cuvet.toml`.

use serde::Deserialize;

use crate::{Rule, RuleId};

/// What can be a library's idiom. Any other finding is an error wherever it is.
const IDIOMS: [Rule; 14] = [
    Rule::UninitializedShared,
    Rule::UninitializedLocal,
    Rule::LocalOutOfBounds,
    Rule::SharedRace,
    Rule::GlobalRace,
    Rule::StreamRace,
    Rule::DivergentBarrier,
    Rule::WarpMask,
    Rule::AsmConstraint,
    Rule::SignedOverflow,
    Rule::ShiftRange,
    Rule::MissingReturn,
    Rule::FalseAssumption,
    Rule::ConversionRange,
];

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Library {
    pub name: String,
    /// The C++ namespaces of its code, such as `acme::detail`.
    #[serde(default)]
    pub namespaces: Vec<String>,
    /// Only the headers of a toolkit, a compiler or the system are meant. With no namespaces, all of those are.
    #[serde(default)]
    pub in_toolchain: bool,
    /// All of [`IDIOMS`] if there is no list.
    rules: Option<Vec<RuleId>>,
    #[serde(default)]
    pub scratch: Vec<ScratchParameter>,
    #[serde(default, rename = "reason")]
    _reason: String,
}

/// Global memory that a library's kernel uses in place of shared memory, for a tile that is too large.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScratchParameter {
    /// An identifier in the kernel's symbol.
    pub symbol: String,
    /// Counted from 0, or back from -1.
    pub parameter: isize,
}

impl Library {
    pub fn built_in() -> Vec<Library> {
        #[derive(Deserialize)]
        struct File {
            library: Vec<Library>,
        }
        toml::from_str::<File>(include_str!("suppressions.toml")).expect("the built-in file is valid").library
    }

    pub fn suppresses(&self, rule: Rule) -> bool {
        self.rules.as_ref().is_none_or(|rules| rules.contains(&rule.into()))
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        let is_word = |word: &str| !word.is_empty() && word.chars().all(|one| one.is_alphanumeric() || one == '_');
        let name = &self.name;
        if self.namespaces.is_empty() && !self.in_toolchain {
            return Err(format!("the [[library]] `{name}` needs `namespaces`"));
        }
        if let Some(odd) = self.namespaces.iter().find(|path| !path.split("::").all(is_word)) {
            return Err(format!("the [[library]] `{name}` has `{odd}`, which is no namespace such as `acme::detail`"));
        }
        match self.rules.iter().flatten().find(|rule| !rule.is_among(&IDIOMS)) {
            Some(rule) => Err(format!(
                "the [[library]] `{name}` cannot suppress `{rule}`; it takes {}, and [[silence]] takes any rule",
                IDIOMS.map(Rule::name).join(", ")
            )),
            None => Ok(()),
        }
    }
}
