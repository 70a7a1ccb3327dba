//! File descriptors that stand for something which a guest has exported.
//!
//! Each is an empty memory file whose position says what it stands for. That goes wherever the descriptor is passed.

use super::{Channel, Gone};
use crate::protocol::action;

/// No real file is at such a position by chance.
const FIRST_POSITION: u64 = 0x0c0d_a000_0000_0000;

impl Channel {
    pub(crate) fn make_descriptor(&self, ticket: u64) -> Result<i32, Gone> {
        let name = self.keep(b"cuvet\0")?;
        let made = self.act(action::SYSCALL, &[libc::SYS_memfd_create as u64, name, 0])?;
        let seek = [libc::SYS_lseek as u64, made, FIRST_POSITION + ticket, libc::SEEK_SET as u64];
        if self.act(action::SYSCALL, &seek)? == FIRST_POSITION + ticket { Ok(made as i32) } else { Err(Gone) }
    }

    pub(crate) fn ticket_of(&self, descriptor: i32) -> Option<u64> {
        let tell = [libc::SYS_lseek as u64, descriptor as u64, 0, libc::SEEK_CUR as u64];
        self.act(action::SYSCALL, &tell).ok()?.checked_sub(FIRST_POSITION)
    }
}
