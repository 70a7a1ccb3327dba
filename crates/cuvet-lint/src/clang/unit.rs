//! One parsed file.

use std::collections::BTreeSet;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;

use clang_sys::*;
use cuvet_report::Location;

use super::{Clang, Cursor, call, collect_file, text};

pub(crate) struct ParsedUnit {
    index: CXIndex,
    unit: CXTranslationUnit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct File(pub(super) CXFile);

/// An error of the parser.
#[derive(Clone, Debug)]
pub(crate) struct Diagnostic {
    pub(crate) message: String,
    pub(crate) location: Option<Location>,
}

fn c_string(word: impl AsRef<OsStr>) -> Result<CString, String> {
    CString::new(word.as_ref().as_bytes()).map_err(|_| format!("{:?} holds a NUL byte", word.as_ref()))
}

impl Clang {
    /// `command` starts with the compiler. `drafts` stand in for the files of their names.
    pub(crate) fn parse(
        self,
        command: &[OsString],
        file: &Path,
        drafts: &[(PathBuf, Vec<u8>)],
        for_saving: bool,
    ) -> Result<ParsedUnit, String> {
        let words = command.iter().map(c_string).collect::<Result<Vec<_>, _>>()?;
        let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
        let names = drafts.iter().map(|(name, _)| c_string(name)).collect::<Result<Vec<_>, _>>()?;
        let unsaved = names.iter().zip(drafts).map(|(name, (_, bytes))| CXUnsavedFile {
            Filename: name.as_ptr(),
            Contents: bytes.as_ptr().cast(),
            Length: bytes.len() as _,
        });
        let (mut unsaved, file) = (Vec::from_iter(unsaved), c_string(file)?);
        let saving = if for_saving { CXTranslationUnit_Incomplete | CXTranslationUnit_ForSerialization } else { 0 };
        let mut parsed = ParsedUnit { index: call!(clang_createIndex(1, 0)), unit: ptr::null_mut() };
        match call!(clang_parseTranslationUnit2FullArgv(
            parsed.index,
            file.as_ptr(),
            pointers.as_ptr(),
            pointers.len() as _,
            unsaved.as_mut_ptr(),
            unsaved.len() as _,
            CXTranslationUnit_KeepGoing | saving,
            &mut parsed.unit
        )) {
            CXError_Success => Ok(parsed),
            CXError_Crashed => Err("libclang crashed on it".into()),
            _ => Err("libclang refused its compiler flags".into()),
        }
    }
}

impl ParsedUnit {
    pub(crate) fn root(&self) -> Cursor<'_> {
        Cursor::new(call!(clang_getTranslationUnitCursor(self.unit)))
    }

    pub(crate) fn errors(&self) -> Vec<Diagnostic> {
        let read = |index| {
            let diagnostic = call!(clang_getDiagnostic(self.unit, index));
            let error = (call!(clang_getDiagnosticSeverity(diagnostic)) >= CXDiagnostic_Error).then(|| {
                let at = call!(clang_getDiagnosticLocation(diagnostic));
                let (mut file, mut line, mut column) = (ptr::null_mut(), 0, 0);
                call!(clang_getFileLocation(at, &mut file, &mut line, &mut column, ptr::null_mut()));
                Diagnostic {
                    message: text(call!(clang_getDiagnosticSpelling(diagnostic))),
                    location: (!file.is_null()).then(|| Location::new(self.path(File(file)), line).with_column(column)),
                }
            });
            call!(clang_disposeDiagnostic(diagnostic));
            error
        };
        (0..call!(clang_getNumDiagnostics(self.unit))).filter_map(read).collect()
    }

    /// The main file, and all that it includes.
    pub(crate) fn files(&self) -> BTreeSet<PathBuf> {
        let mut list: Vec<CXFile> = Vec::new();
        call!(clang_getInclusions(self.unit, collect_file, (&raw mut list).cast()));
        list.into_iter().map(|file| self.path(File(file))).collect()
    }

    /// Writes a precompiled header, and says whether that worked.
    pub(crate) fn save(&self, path: &Path) -> bool {
        c_string(path).is_ok_and(|path| call!(clang_saveTranslationUnit(self.unit, path.as_ptr(), 0)) == 0)
    }

    pub(crate) fn path(&self, file: File) -> PathBuf {
        text(call!(clang_getFileName(file.0))).into()
    }

    /// This takes time in proportion to the whole unit.
    pub(crate) fn is_system_header(&self, file: File) -> bool {
        let at = call!(clang_getLocationForOffset(self.unit, file.0, 0));
        call!(clang_Location_isInSystemHeader(at)) != 0
    }
}

impl Drop for ParsedUnit {
    fn drop(&mut self) {
        call!(clang_disposeTranslationUnit(self.unit));
        call!(clang_disposeIndex(self.index));
    }
}
