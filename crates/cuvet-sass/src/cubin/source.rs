//! Which PTX a cubin was assembled from.

use object::read::elf::{ElfFile64, FileHeader};
use object::{LittleEndian as Le, Object, ObjectSection};

use super::Cubin;
use crate::ReadError;
use crate::bytes::u16_at;

/// Newer cubins have the number in a note, and older ones in the header's flags.
const NOTES: [&str; 2] = [".note.nv.cuinfo", ".note.nv.cuver"];
const OFFSET_IN_NOTE: usize = 26;
const LAST_ABI_WITH_IT_IN_FLAGS: u8 = 7;

impl Cubin {
    /// 75 if the cubin in `bytes` was made from `compute_75`. `None` if it does not say.
    pub fn ptx_sm_of(bytes: &[u8]) -> Result<Option<u32>, ReadError> {
        let file = ElfFile64::<Le>::parse(bytes)?;
        let header = file.elf_header();
        let sm = if header.e_ident().abi_version <= LAST_ABI_WITH_IT_IN_FLAGS {
            Some(header.e_flags(Le).0 >> 16 & 0xff)
        } else {
            let note = NOTES.iter().find_map(|name| file.section_by_name(name)?.data().ok());
            note.and_then(|note| u16_at(note, OFFSET_IN_NOTE)).map(u32::from)
        };
        Ok(sm.filter(|&sm| sm != 0))
    }
}
