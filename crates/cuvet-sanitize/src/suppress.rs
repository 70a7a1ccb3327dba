//! Leaves out the findings that are a library's idiom, and counts them.
//!
//! Which libraries there are is data; see [`Library`]. This module decides whether a finding lies in one, from the
//! owners of the lines that led to it. With no line tables only the kernel's own namespace is known, which excuses only the
//! races that are libraries' habits.

use cuvet_debuginfo::{CallSite, Namespaces, Owner, SourceLine, has_identifier};
use cuvet_engine::Site;
use cuvet_report::{Library, Location, Rule};

use crate::LaunchContext;
use crate::log::RawFinding;

#[derive(Debug)]
pub struct Suppressions(Vec<Library>);

/// How a finding may be taken for an idiom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Suppression {
    /// The library must suppress this rule.
    pub(crate) rule: Rule,
    pub(crate) reach: Reach,
}

/// How much of a finding has to be a library's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// The innermost line of its main instruction.
    InnermostLine,
    /// Its main instruction, or the second if the main one is in a functor that the library hands what it read there.
    Use,
    /// All its instructions, reached from one line of the user's.
    OneCall,
    /// All its instructions, from any lines.
    AllSites,
}

/// The lines that led to an instruction, innermost first.
type Stack = [(Location, Owner)];

impl Default for Suppressions {
    fn default() -> Self {
        Self(Library::built_in())
    }
}

fn namespaces_of(library: &Library) -> Namespaces<'_> {
    Namespaces { paths: &library.namespaces, in_toolchain: library.in_toolchain }
}

fn users_lines(stack: &Stack) -> impl Iterator<Item = (&std::path::Path, u32)> {
    stack.iter().filter(|(_, owner)| *owner == Owner::User).map(|(line, _)| (line.file.as_path(), line.line))
}

impl Suppressions {
    pub fn new(libraries: Vec<Library>) -> Self {
        Self(libraries)
    }

    /// In the order that [`Owner::Library`] counts them in.
    pub fn namespaces(&self) -> Vec<Namespaces<'_>> {
        self.0.iter().map(namespaces_of).collect()
    }

    /// The user's own line of a call to the runtime.
    pub fn call_location(&self, site: &CallSite) -> Option<Location> {
        let is_librarys = |symbol: &String| self.0.iter().any(|library| namespaces_of(library).hold(symbol, false));
        let mut lines = site.source_lines().peekable();
        let line = loop {
            let line = lines.next()?;
            let symbol = line.function.clone().unwrap_or_default();
            // gcc gives a static function no symbol, so its caller in the same file has to tell whose it is.
            let is_helper =
                |caller: &SourceLine| caller.file == line.file && caller.function.as_ref().is_some_and(is_librarys);
            if !(is_librarys(&symbol) || symbol.contains('<') && lines.peek().is_some_and(is_helper)) {
                break line;
            }
        };
        Some(Location::new(line.file, line.line).with_column(line.column.unwrap_or(0)))
    }

    /// The library whose idiom a finding is, given the stack of each of its instructions.
    fn library_for(&self, Suppression { rule, reach }: Suppression, stacks: &[&Stack]) -> Option<&Library> {
        let of = |owner: Owner| match owner {
            Owner::Library(index) => Some(&self.0[index]).filter(|library| library.suppresses(rule)),
            _ => None,
        };
        // The toolkit's other headers only wrap an instruction or a function of the maths library.
        let around = |stack: &Stack| stack.iter().take_while(|line| line.1 != Owner::User).find_map(|line| of(line.1));
        let (main, innermost) = (stacks[0], stacks[0].first()?.1);
        match reach {
            Reach::InnermostLine if innermost == Owner::Toolchain => {
                self.0.iter().find(|all| all.in_toolchain && all.namespaces.is_empty() && all.suppresses(rule))
            }
            Reach::InnermostLine => of(innermost),
            Reach::Use => around(main).or_else(|| {
                let read = stacks.get(1)?;
                // clang's line tables leave out the function into which one of its own was inlined.
                let inlined = (innermost != Owner::User).then_some(0);
                let caller = main.iter().position(|line| of(line.1).is_some()).or(inlined)?;
                around(read).filter(|_| users_lines(&main[caller..]).next() == users_lines(read).next())
            }),
            Reach::OneCall => around(main).filter(|_| {
                stacks.iter().all(|stack| around(stack).is_some() && users_lines(stack).eq(users_lines(main)))
            }),
            Reach::AllSites => around(main).filter(|_| stacks.iter().all(|stack| around(stack).is_some())),
        }
    }
}

impl LaunchContext<'_> {
    /// Whether the finding is a library's idiom, which is then counted.
    pub(crate) fn suppress(&self, raw: &RawFinding) -> bool {
        // No argument of the user's can cause or cure these. Its attention kernels have them, and are in no namespace.
        if matches!(raw.rule, Rule::UninitializedShared | Rule::SharedRace) && self.is_pytorchs_sass() {
            self.tally.suppress("PyTorch", raw.rule, &Location::new("", 0));
            return true;
        }
        let Some(suppression) = raw.suppression else { return false };
        let owned = |line: Location| (line.clone(), self.lines.owner(&line.file));
        let stacks: Vec<Vec<_>> =
            raw.sites.iter().map(|(site, _)| self.lines.stack(site).into_iter().map(owned).collect()).collect();
        let stacks: Vec<&Stack> = stacks.iter().map(Vec::as_slice).collect();
        let all = &self.shadow.suppressions;
        // A kernel of the user's that gets to the same write again has called the library twice.
        let is_second_call = |earlier: &Site| self.lines.stack(earlier) == self.lines.stack(&raw.sites[0].0);
        let library = match suppression.reach {
            Reach::Use | Reach::AllSites if !self.lines.has_line_tables() => {
                return self.suppress_in_kernel(suppression.rule);
            }
            Reach::OneCall if raw.is_librarys_habit && !self.lines.has_line_tables() => {
                return self.suppress_in_kernel(suppression.rule);
            }
            Reach::OneCall if self.kernels_library().is_none() && raw.earlier.as_ref().is_some_and(is_second_call) => {
                None
            }
            _ => all.library_for(suppression, &stacks),
        };
        library.inspect(|library| self.tally.suppress(&library.name, raw.rule, &stacks[0][0].0)).is_some()
    }

    fn is_pytorchs_sass(&self) -> bool {
        self.is_sass && self.launch.site.binary().is_some_and(cuvet_debuginfo::is_pytorchs)
    }

    /// A namespace that counts only in the toolchain's files cannot be told from the user's by a symbol alone.
    pub(crate) fn kernels_library(&self) -> Option<&Library> {
        let all = self.shadow.suppressions.0.iter();
        all.filter(|one| !one.in_toolchain).find(|one| namespaces_of(one).hold(&self.launch.kernel, true))
    }

    /// Whether the kernel itself is that of a library which suppresses `rule`.
    pub(crate) fn kernel_suppresses(&self, rule: Rule) -> bool {
        self.kernels_library().is_some_and(|library| library.suppresses(rule))
    }

    /// The same, for a finding, which is then counted.
    pub(crate) fn suppress_in_kernel(&self, rule: Rule) -> bool {
        let library = self.kernels_library().filter(|library| library.suppresses(rule));
        library.inspect(|library| self.tally.suppress(&library.name, rule, &Location::new("", 0))).is_some()
    }

    /// Whether the kernel is a library's, and uses this global memory in place of shared memory.
    pub(crate) fn stands_in_for_shared(&self, address: u64) -> bool {
        let (launch, parameters) = (self.launch, &self.launch.facts().parameters);
        let libraries = self.shadow.suppressions.0.iter().filter(|one| namespaces_of(one).hold(&launch.kernel, true));
        let scratch = libraries.flat_map(|library| &library.scratch);
        let mut starts = scratch.filter(|scratch| has_identifier(&launch.kernel, &scratch.symbol)).filter_map(|one| {
            let from = if one.parameter < 0 { parameters.len() } else { 0 };
            let parameter = parameters.get(from.checked_add_signed(one.parameter)?)?;
            self.argument(parameter.offset)
        });
        starts.any(|start| launch.memory.find(start).is_some_and(|all| (start..all.range().end).contains(&address)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn library_for(rule: Rule, reach: Reach, stacks: &[&[(&str, u32)]]) -> Option<String> {
        let all = Suppressions::default();
        let owner = |name: &str| match all.0.iter().position(|library| library.name == name) {
            Some(index) => Owner::Library(index),
            None if name == "intrinsics" => Owner::Toolchain,
            None => Owner::User,
        };
        let frame = |&(name, line): &(&str, u32)| (Location::new(name, line), owner(name));
        let stacks: Vec<Vec<_>> = stacks.iter().map(|stack| stack.iter().map(frame).collect()).collect();
        let stacks: Vec<&Stack> = stacks.iter().map(Vec::as_slice).collect();
        all.library_for(Suppression { rule, reach }, &stacks).map(|library| library.name.clone())
    }

    #[test]
    fn a_race_is_an_idiom_only_within_one_call() {
        let race = |other| library_for(Rule::SharedRace, Reach::OneCall, &[&[("CUB", 1), ("main", 5)], other]);
        assert_eq!(race(&[("intrinsics", 9), ("CUB", 2), ("main", 5)]).as_deref(), Some("CUB"));
        assert_eq!(race(&[("CUB", 2), ("main", 6)]), None);
        assert_eq!(race(&[("main", 5)]), None);
    }

    #[test]
    fn a_functor_may_use_what_its_library_read() {
        let used: &[_] = &[("main", 2), ("Thrust", 7), ("main", 9)];
        let with = |read| library_for(Rule::UninitializedShared, Reach::Use, &[used, read]);
        assert_eq!(with(&[("Thrust", 6), ("main", 9)]).as_deref(), Some("Thrust"));
        assert_eq!(with(&[("main", 1), ("Thrust", 7), ("main", 9)]), None);
    }

    #[test]
    fn the_toolchains_headers_suppress_only_their_own_rules() {
        let in_header = |rule, reach| library_for(rule, reach, &[&[("intrinsics", 1), ("main", 5)]]);
        assert!(in_header(Rule::ShiftRange, Reach::InnermostLine).is_some());
        assert_eq!(in_header(Rule::UninitializedLocal, Reach::Use), None);
        assert_eq!(in_header(Rule::GlobalRace, Reach::OneCall), None);
    }

    #[test]
    fn code_with_no_lines_is_in_no_library() {
        for reach in [Reach::InnermostLine, Reach::Use, Reach::OneCall] {
            assert_eq!(library_for(Rule::DivergentBarrier, reach, &[&[], &[]]), None);
        }
    }
}
