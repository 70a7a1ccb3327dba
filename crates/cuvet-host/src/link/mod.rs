//! The host's end of the link to one guest process. Nothing that the guest writes is trusted.
//!
//! Each guest thread has a mailbox in a memory file that both processes map, and the two take turns in it, as
//! [`protocol`](crate::protocol) describes. The guest's own memory is reached with `process_vm_readv` and
//! `process_vm_writev`, or through the mailbox where those are not allowed.
//!
//! The number of mailboxes is fixed, which limits how many threads of a process can use CUDA at once.

#![allow(unsafe_code, reason = "the guest boundary")]

mod channel;
mod descriptors;
mod pages;
mod stacks;

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use bytemuck::Pod;
use memmap2::{MmapOptions, MmapRaw};
use parking_lot::{Condvar, Mutex};
use rustix::fs::{FlockOperation, MemfdFlags, SealFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

pub(crate) use self::channel::{Channel, Gone};
pub(crate) use self::pages::{Access, PAGE};
pub(crate) use self::stacks::Stacks;
use crate::protocol::{MAILBOX_COUNT, MAILBOX_OFFSET, Mailbox};

/// Guest memory that could not be read or written.
#[derive(Debug)]
pub(crate) struct BadAddress;

pub(crate) struct Link {
    pid: i32,
    file: OwnedFd,
    mailboxes: MmapRaw,
    /// One past the highest mailbox that was ever opened.
    mailboxes_used: AtomicUsize,
    /// Whether the kernel lets this process at the guest's memory. Some containers forbid it.
    direct: AtomicBool,
    agent: Mutex<Option<Channel>>,
    agent_arrived: Condvar,
    closed: AtomicBool,
}

impl Link {
    /// Makes the shared memory file and sends it to the guest.
    pub(crate) fn new(socket: &OwnedFd, pid: i32, direct: bool) -> io::Result<Arc<Self>> {
        let bytes = MAILBOX_COUNT * size_of::<Mailbox>();
        let file = rustix::fs::memfd_create("cuvet", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        rustix::fs::ftruncate(&file, MAILBOX_OFFSET + bytes as u64)?;
        rustix::fs::fchmod(&file, rustix::fs::Mode::from_raw_mode(0o600))?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
        let mailboxes = MmapOptions::new().offset(MAILBOX_OFFSET).len(bytes).map_raw(&file)?;

        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let descriptors = [file.as_fd()];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        // Once the guest has this lock, any event on the socket kills it.
        rustix::fs::fcntl_lock(&file, FlockOperation::LockExclusive)?;
        rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
        rustix::fs::fcntl_lock(&file, FlockOperation::Unlock)?;
        Ok(Arc::new(Self {
            pid,
            file,
            mailboxes,
            mailboxes_used: AtomicUsize::new(0),
            direct: AtomicBool::new(direct),
            agent: Mutex::new(None),
            agent_arrived: Condvar::new(),
            closed: AtomicBool::new(false),
        }))
    }

    fn mailbox(&self, index: usize) -> &Mailbox {
        assert!(index < MAILBOX_COUNT);
        // SAFETY: the mapping holds that many mailboxes and cannot shrink, and any bytes are a valid mailbox.
        unsafe { &*self.mailboxes.as_ptr().cast::<Mailbox>().add(index) }
    }

    /// The mailbox that a guest thread has announced.
    pub(crate) fn open(self: &Arc<Self>, index: u64) -> Option<Channel> {
        let index = usize::try_from(index).ok().filter(|&index| index < MAILBOX_COUNT)?;
        self.mailboxes_used.fetch_max(index + 1, Relaxed);
        Some(Channel::new(self.clone(), index))
    }

    /// Ends every wait on the guest.
    pub(crate) fn close(&self) {
        self.closed.store(true, Relaxed);
        (0..self.mailboxes_used.load(Relaxed)).for_each(|index| self.mailbox(index).close());
        *self.agent.lock() = None;
        self.agent_arrived.notify_all();
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    pub(crate) fn is_direct(&self) -> bool {
        self.direct.load(Relaxed)
    }

    pub(crate) fn adopt_agent(&self, channel: Channel) {
        let mut agent = self.agent.lock();
        *agent = Some(channel).filter(|_| !self.is_closed());
        self.agent_arrived.notify_all();
    }

    /// Uses the guest thread that acts for stream workers, which must have been started.
    pub(crate) fn with_agent<T>(&self, act: impl FnOnce(&Channel) -> Result<T, Gone>) -> Result<T, Gone> {
        let mut agent = self.agent.lock();
        self.agent_arrived.wait_while(&mut agent, |agent| agent.is_none() && !self.is_closed());
        act(agent.as_ref().ok_or(Gone)?)
    }

    /// Reads guest memory; if need be through `caller`, or else the agent.
    pub(crate) fn read(&self, caller: Option<&Channel>, address: u64, into: &mut [u8]) -> Result<(), BadAddress> {
        self.gather(caller, &[(address, into.len())], into)
    }

    pub(crate) fn read_value<T: Pod>(&self, caller: &Channel, address: u64) -> Result<T, BadAddress> {
        let mut value = T::zeroed();
        self.read(Some(caller), address, bytemuck::bytes_of_mut(&mut value))?;
        Ok(value)
    }

    /// Reads a C string.
    pub(crate) fn read_text(&self, caller: &Channel, address: u64) -> Result<String, BadAddress> {
        let mut bytes = Vec::new();
        loop {
            let (start, at) = (bytes.len(), address.wrapping_add(bytes.len() as u64));
            bytes.resize(start + (PAGE - at % PAGE) as usize, 0);
            self.read(Some(caller), at, &mut bytes[start..])?;
            if let Some(end) = bytes[start..].iter().position(|&byte| byte == 0) {
                return Ok(String::from_utf8_lossy(&bytes[..start + end]).into_owned());
            }
        }
    }

    /// Reads several pieces, given as address and length, one after the other.
    pub(crate) fn gather(
        &self,
        caller: Option<&Channel>,
        pieces: &[(u64, usize)],
        into: &mut [u8],
    ) -> Result<(), BadAddress> {
        if into.is_empty() {
            return Ok(());
        }
        // SAFETY: the buffer is ours to write.
        unsafe { self.transfer(libc::process_vm_readv, into.as_mut_ptr(), into.len(), pieces) }.unwrap_or_else(|| {
            self.through(caller, |channel| {
                let mut rest = into;
                for &(address, length) in pieces {
                    channel.read(address, rest.split_off_mut(..length).ok_or(Gone)?)?;
                }
                Ok(())
            })
        })
    }

    pub(crate) fn write(&self, caller: Option<&Channel>, address: u64, bytes: &[u8]) -> Result<(), BadAddress> {
        if bytes.is_empty() {
            return Ok(());
        }
        let piece = [(address, bytes.len())];
        // SAFETY: this call only reads the buffer.
        unsafe { self.transfer(libc::process_vm_writev, bytes.as_ptr().cast_mut(), bytes.len(), &piece) }
            .unwrap_or_else(|| self.through(caller, |channel| channel.write(address, bytes)))
    }

    fn through(
        &self,
        caller: Option<&Channel>,
        act: impl FnOnce(&Channel) -> Result<(), Gone>,
    ) -> Result<(), BadAddress> {
        match caller {
            Some(channel) => act(channel),
            None => self.with_agent(act),
        }
        .map_err(|Gone| BadAddress)
    }

    /// Gives `None` if the kernel will not do it.
    ///
    /// # Safety
    /// `local` must be valid for what `call` does to `length` bytes.
    unsafe fn transfer(
        &self,
        call: VmCopy,
        local: *mut u8,
        length: usize,
        pieces: &[(u64, usize)],
    ) -> Option<Result<(), BadAddress>> {
        if self.is_closed() {
            // The process id may be someone else's by now.
            return Some(Err(BadAddress));
        } else if !self.is_direct() || pieces.len() > libc::UIO_MAXIOV as usize {
            return None;
        }
        let local = libc::iovec { iov_base: local.cast(), iov_len: length };
        let remote = pieces.iter().map(|&(address, iov_len)| libc::iovec { iov_base: address as _, iov_len });
        let remote: Vec<_> = remote.collect();
        // SAFETY: the caller answers for the local buffer, and the kernel checks the guest's.
        let moved = unsafe { call(self.pid, &local, 1, remote.as_ptr(), remote.len() as _, 0) };
        if moved < 0 && io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT) {
            self.direct.store(false, Relaxed);
            return None;
        }
        Some(if moved as usize == length { Ok(()) } else { Err(BadAddress) })
    }
}

/// `process_vm_readv` or `process_vm_writev`.
type VmCopy = unsafe extern "C" fn(i32, *const libc::iovec, u64, *const libc::iovec, u64, u64) -> isize;
