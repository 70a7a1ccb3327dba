//! One guest thread's mailbox: its calls, and the actions that it performs for the host.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::Link;
use crate::protocol::{Backoff, DATA_BYTES, MAILBOX_OFFSET, Mailbox, Side, action, word};

/// The guest did not do it: it is dead, or the action failed.
#[derive(Debug)]
pub(crate) struct Gone;

/// A call as the guest posted it.
pub(crate) struct PostedCall {
    pub(crate) number: u32,
    pub(crate) words: [u64; word::COUNT],
}

pub(crate) struct Channel {
    pub(super) link: Arc<Link>,
    index: usize,
    backoff: Cell<Backoff>,
    /// The guest's descriptor for the memory file.
    pub(super) guest_file: Cell<u64>,
}

impl Channel {
    pub(super) fn new(link: Arc<Link>, index: usize) -> Self {
        Self { link, index, backoff: Cell::default(), guest_file: Cell::new(u64::MAX) }
    }

    fn mailbox(&self) -> &Mailbox {
        self.link.mailbox(self.index)
    }

    fn wait(&self) -> Result<(), Gone> {
        let mut backoff = self.backoff.get();
        self.mailbox().wait(Side::Host, &mut backoff).map_err(|_| Gone)?;
        self.backoff.set(backoff);
        Ok(())
    }

    fn post(&self, action: u32, operands: &[u64]) {
        let mailbox = self.mailbox();
        mailbox.words.iter().zip(operands).for_each(|(word, &operand)| word.store(operand, Relaxed));
        mailbox.code.store(action, Relaxed);
        mailbox.pass_to(Side::Guest);
    }

    pub(super) fn act(&self, action: u32, operands: &[u64]) -> Result<u64, Gone> {
        self.post(action, operands);
        self.wait()?;
        Ok(self.mailbox().words[0].load(Relaxed))
    }

    pub(crate) fn next_request(&self) -> Result<PostedCall, Gone> {
        self.wait()?;
        let mailbox = self.mailbox();
        let words = std::array::from_fn(|index| mailbox.words[index].load(Relaxed));
        self.guest_file.set(words[word::MEMORY_FILE]);
        Ok(PostedCall { number: mailbox.code.load(Relaxed), words })
    }

    pub(crate) fn answer(&self, value: u64) {
        self.post(action::RETURN, &[value]);
    }

    pub(crate) fn answer_with(&self, words: &[u64]) {
        self.post(action::RETURN, words);
    }

    /// Frees the mailbox of a thread that has ended.
    pub(crate) fn release(self) {
        self.mailbox().pass_to(Side::Guest);
        self.mailbox().claimed.store(0, Release);
    }

    pub(super) fn put_data(&self, bytes: &[u8]) {
        assert!(bytes.len() <= DATA_BYTES);
        // SAFETY: the bytes fit, and no reference to the shared data is formed.
        unsafe { self.mailbox().data.get().cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }

    fn take_data(&self, into: &mut [u8]) {
        assert!(into.len() <= DATA_BYTES);
        // SAFETY: as in `put_data`.
        unsafe { self.mailbox().data.get().cast::<u8>().copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) }
    }

    /// Has the guest move bytes between its memory and the data. Doing it as file I/O makes a wild pointer an error.
    fn exchange(&self, syscall: i64, address: u64, length: usize) -> Result<(), Gone> {
        let offset = MAILBOX_OFFSET + (self.index * size_of::<Mailbox>() + std::mem::offset_of!(Mailbox, data)) as u64;
        let moved =
            self.act(action::SYSCALL, &[syscall as u64, self.guest_file.get(), address, length as u64, offset])?;
        if moved == length as u64 { Ok(()) } else { Err(Gone) }
    }

    pub(super) fn read(&self, address: u64, into: &mut [u8]) -> Result<(), Gone> {
        for (index, chunk) in into.chunks_mut(DATA_BYTES).enumerate() {
            self.exchange(libc::SYS_pwrite64, address.wrapping_add((index * DATA_BYTES) as u64), chunk.len())?;
            self.take_data(chunk);
        }
        Ok(())
    }

    pub(super) fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Gone> {
        for (index, chunk) in bytes.chunks(DATA_BYTES).enumerate() {
            self.put_data(chunk);
            self.exchange(libc::SYS_pread64, address.wrapping_add((index * DATA_BYTES) as u64), chunk.len())?;
        }
        Ok(())
    }

    /// Writes to the guest's `stdout` (1) or `stderr` (2), through its C library's buffer.
    pub(crate) fn print(&self, descriptor: u64, text: &[u8]) -> Result<(), Gone> {
        for chunk in text.chunks(DATA_BYTES) {
            self.put_data(chunk);
            self.act(action::PRINT, &[descriptor, chunk.len() as u64])?;
        }
        Ok(())
    }

    /// Gives the bytes a permanent place in the guest.
    pub(crate) fn keep(&self, bytes: &[u8]) -> Result<u64, Gone> {
        if bytes.len() > DATA_BYTES {
            let address = self.map_fresh(bytes.len() as u64)?;
            return self.link.write(Some(self), address, bytes).map(|()| address).map_err(|_| Gone);
        }
        self.put_data(bytes);
        Some(self.act(action::KEEP, &[bytes.len() as u64])?).filter(|&address| address != 0).ok_or(Gone)
    }

    pub(crate) fn invoke(&self, function: u64, [a, b, c]: [u64; 3]) -> Result<u64, Gone> {
        self.act(action::INVOKE, &[function, a, b, c])
    }

    pub(crate) fn find_driver_call(&self, symbol: &str) -> Result<u64, Gone> {
        self.put_data(&[symbol.as_bytes(), &[0]].concat());
        self.act(action::FIND_DRIVER_CALL, &[])
    }

    /// The address of an environment variable's value.
    pub(crate) fn find_variable(&self, name: &str) -> Option<u64> {
        self.put_data(&[name.as_bytes(), &[0]].concat());
        self.act(action::FIND_VARIABLE, &[]).ok().filter(|&address| address != 0)
    }

    pub(crate) fn start_agent(&self) -> Result<(), Gone> {
        if self.act(action::START_AGENT, &[])? == 0 { Ok(()) } else { Err(Gone) }
    }

    /// `None` unless the guest is a Python interpreter.
    pub(super) fn script_stack(&self) -> Option<String> {
        let length = self.act(action::SCRIPT_STACK, &[]).ok().filter(|&length| length != crate::protocol::NO_SCRIPT)?;
        let mut bytes = vec![0; length.min(DATA_BYTES as u64) as usize];
        self.take_data(&mut bytes);
        Some(String::from_utf8_lossy(&bytes).into())
    }

    pub(super) fn backtrace(&self) -> Result<Vec<u64>, Gone> {
        let count = self.act(action::BACKTRACE, &[])?.min(DATA_BYTES as u64 / 8);
        let mut bytes = vec![0; count as usize * 8];
        self.take_data(&mut bytes);
        Ok(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect())
    }
}
