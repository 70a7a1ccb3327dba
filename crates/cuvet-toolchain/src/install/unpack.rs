//! Unpacks conda packages and wheels, both of which are zip files.

use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use zip::ZipArchive;

use super::pins::Registry;

pub(super) fn unpack(registry: Registry, archive: &Path, prefix: &Path) -> io::Result<()> {
    let mut zip = ZipArchive::new(BufReader::new(File::open(archive)?))?;
    for index in 0..zip.len() {
        let mut member = zip.by_index(index)?;
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        match registry {
            Registry::Conda if name.starts_with("pkg-") => unpack_tar(zstd::Decoder::new(member)?, prefix)?,
            Registry::Pypi if !member.is_dir() => unpack_wheel_member(Path::new(&name), &mut member, prefix)?,
            _ => {}
        }
    }
    Ok(())
}

fn unpack_tar(reader: impl Read, prefix: &Path) -> io::Result<()> {
    for entry in tar::Archive::new(reader).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let target_is_inside = match entry.link_name()? {
            Some(target) if entry.header().entry_type().is_symlink() => {
                stays_inside(&path.parent().unwrap_or(&path).join(target))
            }
            Some(target) => stays_inside(&target),
            None => true,
        };
        // `unpack_in` also refuses to write through a link that leads out.
        if !(stays_inside(&path) && target_is_inside && entry.unpack_in(prefix)?) {
            return Err(points_outside(&path));
        }
    }
    Ok(())
}

/// NVIDIA's wheels hold a toolkit under `nvidia/cu13/`, and others their programs under `NAME.data/data/`.
fn unpack_wheel_member(name: &Path, content: &mut impl Read, prefix: &Path) -> io::Result<()> {
    if !name.components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(points_outside(name));
    }
    let relative: PathBuf = name.components().skip(2).collect();
    let is_wanted = name.starts_with("nvidia") || name.iter().nth(1).is_some_and(|part| part == "data");
    let Some(folder) = relative.parent().filter(|_| is_wanted) else { return Ok(()) };
    fs::create_dir_all(prefix.join(folder))?;
    let mut file = File::create(prefix.join(&relative))?;
    io::copy(content, &mut file)?;
    if folder.ends_with("bin") {
        file.set_permissions(Permissions::from_mode(0o755))?;
    }
    Ok(())
}

fn stays_inside(path: &Path) -> bool {
    let depth = path.components().try_fold(0_usize, |depth, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    });
    depth.is_some()
}

fn points_outside(entry: &Path) -> io::Error {
    io::Error::other(format!("its entry {entry:?} points outside the toolchain's folder"))
}
