//! What keeps cuvet from seeing into a program that the user built.

use std::path::{Path, PathBuf};
use std::process::Command;

use object::elf::{ELFCLASS64, ELFMAG, FileHeader64};
use object::read::elf::{Dyn, ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache, ReadRef};

fn open(program: &Path) -> Option<ReadCache<std::fs::File>> {
    let on_path =
        std::env::var_os("PATH").into_iter().flat_map(|path| std::env::split_paths(&path).collect::<Vec<PathBuf>>());
    let mut candidates = [program.to_owned()].into_iter().chain(on_path.map(|folder| folder.join(program)));
    candidates.find_map(|path| path.is_file().then(|| std::fs::File::open(path).ok())?).map(ReadCache::new)
}

/// Whether the file ends before a part that the loader maps.
pub(crate) fn is_truncated(program: &Path) -> bool {
    let Some(data) = &open(program) else { return false };
    let is_whole = || {
        let segments = FileHeader64::<LittleEndian>::parse(data).ok()?.program_headers(LittleEndian, data).ok()?;
        let ends =
            segments.iter().map(|segment| segment.file_range(LittleEndian)).map(|(at, size)| at.saturating_add(size));
        Some(ends.max() <= data.len().ok())
    };
    data.read_bytes_at(0, 5).is_ok_and(|start| start[..4] == ELFMAG && start[4] == ELFCLASS64.0)
        && is_whole() != Some(true)
}

/// Whether the program needs this shared library, and the loader does not find it.
pub(crate) fn lacks_library(program: &Path, soname: &str) -> bool {
    let is_needed = open(program).and_then(|data| needed(&data)).is_some_and(|all| all.iter().any(|one| one == soname));
    // With this setting the loader lists the libraries, and does not start the program.
    let listed = || Command::new(program).env("LD_TRACE_LOADED_OBJECTS", "1").output();
    is_needed
        && listed().is_ok_and(|done| String::from_utf8_lossy(&done.stdout).contains(&format!("{soname} => not found")))
}

fn needed(data: &ReadCache<std::fs::File>) -> Option<Vec<String>> {
    let elf = ElfFile64::<LittleEndian, _>::parse(data).ok()?;
    let (entries, link) = elf.elf_section_table().dynamic(LittleEndian, data).ok()??;
    let strings = elf.elf_section_table().strings(LittleEndian, data, link).ok()?;
    let needed = entries.iter().filter(|entry| entry.d_tag(LittleEndian) == object::elf::DT_NEEDED);
    let names = needed
        .filter_map(|entry| Some(String::from_utf8_lossy(entry.string(LittleEndian, strings).ok()?).into_owned()));
    Some(names.collect())
}
