//! The name under which a finding is reported.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Rule;

/// What the names of clang-tidy's checks start with. `lint --tidy` reports under those names.
const TIDY_MODULES: &str = "abseil altera android boost bugprone cert clang concurrency cppcoreguidelines custom darwin \
    fuchsia google hicpp linuxkernel llvm llvmlibc misc modernize mpi objc openmp performance portability readability zircon";

/// The rule of a finding. Lint rules and clang-tidy's checks are an open set, and so go by name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RuleId {
    Known(Rule),
    Lint(String),
}

impl RuleId {
    pub fn named(name: &str) -> Self {
        Rule::ALL.iter().find(|rule| rule.name() == name).map_or_else(|| Self::Lint(name.into()), |&rule| rule.into())
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Known(rule) => rule.name(),
            Self::Lint(name) => name,
        }
    }

    pub fn is_clang_tidy(&self) -> bool {
        self.name().split_once('-').is_some_and(|(start, _)| TIDY_MODULES.split(' ').any(|module| module == start))
    }

    pub fn is_among(&self, rules: &[Rule]) -> bool {
        rules.iter().any(|rule| self == rule)
    }
}

impl From<Rule> for RuleId {
    fn from(rule: Rule) -> Self {
        Self::Known(rule)
    }
}

impl PartialEq<Rule> for RuleId {
    fn eq(&self, rule: &Rule) -> bool {
        *self == Self::Known(*rule)
    }
}

impl fmt::Display for RuleId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl Serialize for RuleId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for RuleId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|name| Self::named(&name))
    }
}
