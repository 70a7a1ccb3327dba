//! Replaces a file in one step, so that no reader and no interruption finds half of it.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::{IoContext, Result};

/// Makes the folder if there is none. A file that is there already keeps its permissions.
pub fn write_whole(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_with_mode(path, bytes.as_ref(), 0o666)
}

/// As [`write_whole`], for a user's data in a home that others may share. Only its owner can read a new file.
pub fn write_private(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_with_mode(path, bytes.as_ref(), 0o600)
}

fn write_with_mode(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let draft = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder);
        // The draft's own name would mean nothing to the user.
        let draft = draft.map_err(|error| io::Error::from(error.kind()))?;
        draft.as_file().write_all(bytes)?;
        if let Ok(old) = path.metadata() {
            draft.as_file().set_permissions(old.permissions())?;
        }
        Ok(draft.persist(path).map(drop)?)
    };
    write().cannot("write", path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_file_has_the_usual_permissions_and_an_old_one_keeps_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let (path, plain) = (folder.path().join("new/file"), folder.path().join("plain"));
        let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
        fs::write(&plain, "").unwrap();
        write_whole(&path, "first").unwrap();
        assert_eq!(mode(&path), mode(&plain));
        fs::set_permissions(&path, Permissions::from_mode(0o750)).unwrap();
        write_whole(&path, "second").unwrap();
        assert_eq!((mode(&path), fs::read_to_string(&path).unwrap()), (0o750, "second".into()));
        assert_eq!(fs::read_dir(folder.path().join("new")).unwrap().count(), 1);
    }
}
