//! Files, and places in them.

use std::path::PathBuf;

use cuvet_report::Location;

#[derive(Debug, Default)]
pub(crate) struct SourceFile {
    pub(crate) path: PathBuf,
    /// Empty for a file of the toolchain.
    pub(crate) bytes: Vec<u8>,
    pub(crate) is_users: bool,
    /// Part of CUDA or of the C++ library, whose functions are known by name and never entered.
    pub(crate) is_toolchains: bool,
}

/// Bytes of a file. File 0 stands for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub(crate) file: u32,
    pub(crate) start: u32,
    pub(crate) end: u32,
    /// The file and the offset in a macro's body, if the code comes from one.
    pub(crate) in_macro: Option<(u32, u32)>,
}

#[derive(Debug)]
pub(crate) struct Sources(pub(crate) Vec<SourceFile>);

impl Sources {
    pub(crate) fn file(&self, span: Span) -> &SourceFile {
        &self.0[span.file as usize]
    }

    /// The code as written, unless a macro's body or a file of the toolchain holds it.
    pub(crate) fn text(&self, span: Span) -> Option<&str> {
        let bytes = self.file(span).bytes.get(span.start as usize..span.end as usize)?;
        str::from_utf8(bytes).ok().filter(|text| !text.is_empty() && span.in_macro.is_none())
    }

    /// The code in backquotes if it is short, else `otherwise`.
    pub(crate) fn quote(&self, span: Span, otherwise: &str) -> String {
        let short = self.text(span).filter(|text| text.len() <= 48 && !text.contains('\n'));
        short.map_or_else(|| otherwise.into(), |text| format!("`{text}`"))
    }

    /// `None` outside the user's files.
    pub(crate) fn location(&self, span: Span) -> Option<Location> {
        self.locate(span.file, span.start)
    }

    pub(crate) fn macro_location(&self, span: Span) -> Option<Location> {
        span.in_macro.and_then(|(file, offset)| self.locate(file, offset))
    }

    fn locate(&self, file: u32, offset: u32) -> Option<Location> {
        let file = Some(&self.0[file as usize]).filter(|file| file.is_users)?;
        let before = file.bytes.get(..offset as usize)?;
        let line = before.iter().filter(|byte| **byte == b'\n').count() + 1;
        let column = before.iter().rev().take_while(|byte| **byte != b'\n').count() + 1;
        Some(Location::new(&file.path, line as u32).with_column(column as u32))
    }
}
