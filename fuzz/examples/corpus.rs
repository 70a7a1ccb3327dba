//! Writes each reader's sample to a folder, as the fuzz target takes it.

use std::path::PathBuf;
use std::{env, fs, io};

use cuvet_readers::Reader;

fn main() -> io::Result<()> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or_else(|| io::Error::other("name a folder"))?);
    fs::create_dir_all(&folder)?;
    for (choice, reader) in (0u8..).zip(Reader::ALL) {
        fs::write(folder.join(format!("{reader:?}")), [&[choice], reader.sample()].concat())?;
    }
    Ok(())
}
