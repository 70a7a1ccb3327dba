//! What keeps cuvet from seeing into a program that the user built.

use std::path::{Path, PathBuf};

use cuvet_report::{Gap, Reason};
use object::read::elf::{Dyn, ElfFile64};
use object::{LittleEndian, Object, ReadCache};

/// For a command under which no process used cuvet's runtime.
pub(crate) fn static_runtime(program: &Path) -> Option<Gap> {
    let on_path =
        std::env::var_os("PATH").into_iter().flat_map(|path| std::env::split_paths(&path).collect::<Vec<PathBuf>>());
    let mut candidates = [program.to_owned()].into_iter().chain(on_path.map(|folder| folder.join(program)));
    let (needed, has_device_code) =
        inspect(&ReadCache::new(candidates.find_map(|path| std::fs::File::open(path).ok())?))?;
    let why = "it has the CUDA runtime linked in statically; build it with `-cudart shared` (CMake: -DCMAKE_CUDA_RUNTIME_LIBRARY=Shared)";
    (has_device_code && !needed.iter().any(|name| name.starts_with("libcudart")))
        .then(|| Gap::new(Reason::Unsupported, program.display().to_string(), why))
}

/// The libraries that it needs, and whether it holds device code.
fn inspect(data: &ReadCache<std::fs::File>) -> Option<(Vec<String>, bool)> {
    let elf = ElfFile64::<LittleEndian, _>::parse(data).ok()?;
    let (entries, link) = elf.elf_section_table().dynamic(LittleEndian, data).ok()??;
    let strings = elf.elf_section_table().strings(LittleEndian, data, link).ok()?;
    let needed = entries.iter().filter(|entry| entry.d_tag(LittleEndian) == object::elf::DT_NEEDED);
    let names = needed
        .filter_map(|entry| Some(String::from_utf8_lossy(entry.string(LittleEndian, strings).ok()?).into_owned()));
    Some((names.collect(), elf.section_by_name(".nv_fatbin").is_some()))
}
