//! What the names inside one function mean.

use rustc_hash::FxHashMap;

use crate::syntax::{Declaration, Signature, Statement, StatementKind};

#[derive(Clone, Copy)]
pub(super) enum Meaning<'a> {
    /// An index into [`Scopes::locals`], and which register of a range such as `%r<9>`.
    Local(usize, u32),
    /// The label's statement.
    Label(usize),
    BranchTargets(&'a [&'a str]),
    CallTargets(&'a [&'a str]),
    CallPrototype(&'a Signature),
}

/// Something that the function declares.
pub(super) struct Local<'a> {
    pub(super) declaration: &'a Declaration,
    /// `None` in the signature.
    pub(super) statement: Option<usize>,
}

pub(super) struct Scopes<'a> {
    /// The parameters, then the results, then the body's declarations.
    pub(super) locals: Vec<Local<'a>>,
    /// Scope 0 is the function's own.
    parents: Vec<usize>,
    scope_of_statement: Vec<usize>,
    names: FxHashMap<(usize, &'a str), Meaning<'a>>,
    /// By the stem of their names.
    ranges: FxHashMap<(usize, &'a str), usize>,
}

impl<'a> Scopes<'a> {
    pub(super) fn new(signature: &'a Signature, statements: &'a [Statement<'a>]) -> Self {
        let mut scopes = Scopes {
            locals: Vec::new(),
            parents: vec![0],
            scope_of_statement: Vec::with_capacity(statements.len()),
            names: FxHashMap::default(),
            ranges: FxHashMap::default(),
        };
        for declaration in signature.parameters.iter().chain(&signature.results) {
            scopes.declare(0, Local { declaration, statement: None });
        }
        let mut scope = 0;
        for (index, statement) in statements.iter().enumerate() {
            scopes.scope_of_statement.push(scope);
            let mut name = |name: &'a str, meaning| scopes.names.extend([((scope, name), meaning)]);
            match &statement.kind {
                StatementKind::Label(label) => name(label, Meaning::Label(index)),
                StatementKind::BranchTargets(label, targets) => name(label, Meaning::BranchTargets(targets)),
                StatementKind::CallTargets(label, targets) => name(label, Meaning::CallTargets(targets)),
                StatementKind::CallPrototype(label, signature) => name(label, Meaning::CallPrototype(signature)),
                StatementKind::Declaration(declaration) => {
                    scopes.declare(scope, Local { declaration, statement: Some(index) });
                }
                StatementKind::OpenScope => {
                    scopes.parents.push(scope);
                    scope = scopes.parents.len() - 1;
                }
                StatementKind::CloseScope => scope = scopes.parents[scope],
                StatementKind::Instruction(_) | StatementKind::Location(_) | StatementKind::Pragma(_) => {}
            }
        }
        scopes
    }

    fn declare(&mut self, scope: usize, local: Local<'a>) {
        let key = (scope, local.declaration.name.as_str());
        if local.declaration.count.is_some() {
            self.ranges.insert(key, self.locals.len());
        } else {
            self.names.insert(key, Meaning::Local(self.locals.len(), 0));
        }
        self.locals.push(local);
    }

    /// The local that a statement declares.
    pub(super) fn declared_by(&self, statement: usize) -> usize {
        self.locals.partition_point(|local| local.statement < Some(statement))
    }

    fn in_range(&self, scope: usize, name: &'a str) -> Option<Meaning<'a>> {
        let first_digit = name.trim_end_matches(|character: char| character.is_ascii_digit()).len();
        (first_digit..name.len()).find_map(|split| {
            let (stem, digits) = name.split_at(split);
            let (local, number) = (*self.ranges.get(&(scope, stem))?, digits.parse().ok()?);
            (Some(number) < self.locals[local].declaration.count).then_some(Meaning::Local(local, number))
        })
    }

    /// What `name` means in a statement. Unlike a label, a declaration counts only after its place.
    pub(super) fn find(&self, name: &'a str, statement: usize) -> Option<Meaning<'a>> {
        let is_visible = |meaning: &Meaning| match *meaning {
            Meaning::Local(local, _) => self.locals[local].statement < Some(statement),
            _ => true,
        };
        let innermost = self.scope_of_statement.get(statement).copied();
        let mut scopes = std::iter::successors(innermost, |&scope| (scope > 0).then(|| self.parents[scope]));
        scopes.find_map(|scope| {
            self.names.get(&(scope, name)).copied().or_else(|| self.in_range(scope, name)).filter(is_visible)
        })
    }
}
