//! From libclang's cursors to our tree: every function in the user's files, and all that those call.
#![allow(non_upper_case_globals)]

mod calls;
mod declarations;
mod expressions;
mod statements;
mod types;

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use clang_sys::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::clang::{Cursor, File, ParsedUnit};
use crate::reader::{Drafts, Parsed};
use crate::respell::Respelled;
use crate::source::{SourceFile, Sources, Span};
use crate::tree::{FunctionId, Storage, Unit, VariableId};
use crate::types::Type;

/// Keeps the recursion of every later pass within its thread's stack.
const DEEPEST: u32 = 2000;

struct Lowering<'u> {
    parsed: &'u ParsedUnit,
    respelled: &'u [(PathBuf, Respelled)],
    toolchain_folders: &'u [PathBuf],
    drafts: &'u Drafts,
    unit: Unit,
    files: FxHashMap<File, u32>,
    types: FxHashMap<usize, Rc<Type>>,
    variables: FxHashMap<usize, VariableId>,
    /// The object and the offset that each name of a structured binding stands for.
    bindings: FxHashMap<usize, (VariableId, i64)>,
    functions: FxHashMap<usize, FunctionId>,
    /// Definitions whose bodies are still to be lowered.
    waiting: Vec<(FunctionId, Cursor<'u>)>,
    /// Templates and lambdas, each with whether it lies in device code.
    patterns: Vec<(Cursor<'u>, bool)>,
    lowered_bodies: FxHashSet<Span>,
    current: FunctionId,
    depth: u32,
}

pub(crate) fn lower(parsed: &Parsed, toolchain_folders: &[PathBuf], drafts: &Drafts) -> Unit {
    let Parsed { unit: parsed, respelled } = parsed;
    let sources = Sources(vec![SourceFile { is_toolchains: true, ..SourceFile::default() }]);
    let mut lowering = Lowering {
        parsed,
        respelled,
        toolchain_folders,
        drafts,
        unit: Unit { sources, functions: Vec::new(), variables: Vec::new(), cut_short: None, unreadable: None },
        files: FxHashMap::default(),
        types: FxHashMap::default(),
        variables: FxHashMap::default(),
        bindings: FxHashMap::default(),
        functions: FxHashMap::default(),
        waiting: Vec::new(),
        patterns: Vec::new(),
        lowered_bodies: FxHashSet::default(),
        current: 0,
        depth: 0,
    };
    lowering.find_functions(parsed.root(), false);
    loop {
        while let Some((id, definition)) = lowering.waiting.pop() {
            lowering.lower_body(id, definition);
        }
        let Some((pattern, is_device_only)) = lowering.patterns.pop() else { return lowering.unit };
        lowering.lower_pattern(pattern, is_device_only);
    }
}

impl<'u> Lowering<'u> {
    fn find_functions(&mut self, scope: Cursor<'u>, in_template: bool) {
        for child in scope.children() {
            let file = child.position().map_or(0, |(file, _)| self.file(file, Some(child)));
            if !self.unit.sources.0[file as usize].is_users {
                continue;
            }
            match child.kind() {
                CXCursor_Namespace | CXCursor_LinkageSpec | CXCursor_UnexposedDecl | CXCursor_FriendDecl => {
                    self.find_functions(child, in_template);
                }
                CXCursor_StructDecl | CXCursor_ClassDecl | CXCursor_UnionDecl => {
                    self.find_functions(child, in_template)
                }
                CXCursor_ClassTemplate | CXCursor_ClassTemplatePartialSpecialization => {
                    self.find_functions(child, true)
                }
                CXCursor_VarDecl if declarations::storage(child) != Storage::Static => drop(self.variable(child)),
                CXCursor_FunctionTemplate => self.patterns.push((child, false)),
                kind if is_function(kind) => {
                    let of_template = child.parent().is_some_and(|parent| parent.kind() == CXCursor_ClassTemplate);
                    if in_template || of_template {
                        self.patterns.push((child, false));
                    } else if body_of(child).is_some() {
                        self.function(child);
                    }
                }
                _ => {}
            }
        }
    }

    /// `inside` is a node in the file, if one is at hand.
    fn file(&mut self, file: File, inside: Option<Cursor<'u>>) -> u32 {
        *self.files.entry(file).or_insert_with(|| {
            let path = self.parsed.path(file);
            let path = fs::canonicalize(&path).unwrap_or(path);
            let is_toolchains = self.toolchain_folders.iter().any(|folder| path.starts_with(folder));
            let is_system = || inside.map_or_else(|| self.parsed.is_system_header(file), Cursor::is_in_system_header);
            let is_users = !is_toolchains && !is_system();
            let draft = self.drafts.iter().find(|(name, _)| *name == path).map(|(_, bytes)| bytes.clone());
            let bytes = if is_toolchains { Ok(Vec::new()) } else { draft.map_or_else(|| fs::read(&path), Ok) };
            if let Some(why) = bytes.as_ref().err().filter(|_| is_users) {
                self.unit.unreadable = Some(format!("cannot read {}: {why}", path.display()));
            }
            let bytes = bytes.unwrap_or_default();
            self.unit.sources.0.push(SourceFile { path, bytes, is_users, is_toolchains });
            self.unit.sources.0.len() as u32 - 1
        })
    }

    fn span(&mut self, cursor: Cursor<'u>) -> Span {
        let [Some((file, start)), end, spelled] = cursor.extent() else { return Span::default() };
        let end = end.filter(|(other, _)| *other == file).map_or(start, |(_, end)| end);
        let in_macro = spelled.filter(|at| *at != (file, start)).map(|(file, offset)| {
            let file = self.file(file, None);
            (file, self.offset(file, offset))
        });
        let file = self.file(file, None);
        Span { file, start: self.offset(file, start), end: self.offset(file, end), in_macro }
    }

    /// The offset in the user's own text.
    fn offset(&self, file: u32, offset: u32) -> u32 {
        let respelled = self.respelled.iter().find(|(path, _)| *path == self.unit.sources.0[file as usize].path);
        respelled.map_or(offset, |(_, respelled)| respelled.original_offset(offset))
    }

    fn name_span(&mut self, declaration: Cursor<'u>) -> Span {
        let Some((file, start)) = declaration.position() else { return Span::default() };
        let file = self.file(file, Some(declaration));
        let start = self.offset(file, start);
        Span { file, start, end: start, in_macro: None }
    }

    /// Runs `lower` one level down, unless that is too deep.
    fn nested<T>(&mut self, cursor: Cursor<'u>, lower: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth == DEEPEST {
            self.unit.cut_short = Some(self.span(cursor));
            return None;
        }
        self.depth += 1;
        let lowered = lower(self);
        self.depth -= 1;
        Some(lowered)
    }
}

fn is_function(kind: CXCursorKind) -> bool {
    matches!(
        kind,
        CXCursor_FunctionDecl
            | CXCursor_CXXMethod
            | CXCursor_Constructor
            | CXCursor_Destructor
            | CXCursor_ConversionFunction
    )
}

fn body_of(function: Cursor<'_>) -> Option<Cursor<'_>> {
    function.children().into_iter().rfind(|child| matches!(child.kind(), CXCursor_CompoundStmt | CXCursor_CXXTryStmt))
}
