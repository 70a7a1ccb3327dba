//! Cubin to text, through nvdisasm.

use std::fs::{self, File};

use crate::cache::{self, Made};
use crate::digest::Key;
use crate::error::{IoContext, Result, Tool};
use crate::{Home, Package, process};

/// The pinned nvdisasm, which reads the cubins of every toolchain. It is installed on first use.
///
/// The user's own is never used, so that the text has one form whatever compiled the program.
#[derive(Clone, Debug)]
pub struct Disassembler {
    home: Home,
}

impl Disassembler {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone() }
    }

    /// What `nvdisasm FLAGS` prints for `cubin`.
    pub fn disassemble(&self, cubin: &[u8], flags: &[&str]) -> Result<String> {
        let program = Package::named("nvdisasm")?.install(&self.home)?.join("bin/nvdisasm");
        let key = Key::new("disassemble").tool(&program).texts(flags).bytes(cubin);
        let stored = cache::file(&self.home, &key, |scratch| {
            let (input, file) = (scratch.join("module.cubin"), scratch.join("module.sass"));
            fs::write(&input, cubin).cannot("write", &input)?;
            let mut command = process::command(&program, scratch);
            command.current_dir(scratch).args(flags).arg("module.cubin");
            command.stdout(File::create(&file).cannot("write", &file)?);
            Ok(Made { warnings: self.home.run(Tool::Nvdisasm, &mut command)?, file, ..Made::default() })
        })?;
        stored.text()
    }
}
