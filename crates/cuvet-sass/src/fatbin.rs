//! The container in which compilers embed PTX and cubins. Its layout is observed, not documented.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;

use object::LittleEndian;
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};

use crate::ReadError;
use crate::bytes::{slice_at, u16_at, u32_at, u64_at};

const MAGIC: u32 = 0xBA55_ED50;
const MIN_ENTRY_HEADER: u64 = 64;
const LINK_TIME_CODE: u16 = 8;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAG_ARCH_SPECIFIC: u64 = 0x10_0000;
const FLAG_FAMILY: u64 = 0x20_0000;
/// One byte of an LZ4 block stands for at most this many.
const LZ4_MAX_RATIO: u64 = 255;
const MAX_IMAGE_SIZE: u64 = 1 << 31;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ImageKind {
    Ptx,
    Cubin,
    /// Something that no GPU runs as it is, such as the input of link-time optimisation.
    Other(u16),
}

/// The suffix of a target's name, which says what other GPUs can run its code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Variant {
    /// `sm_90`
    Plain,
    /// `sm_90a`
    ArchSpecific,
    /// `sm_100f`
    Family,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Compression {
    None,
    Lz4,
    Zstd,
}

/// One PTX text or cubin. It stays compressed until [`Image::data`] is called.
#[derive(Debug, Clone)]
pub struct Image {
    pub kind: ImageKind,
    /// 90 for `sm_90` and `compute_90`.
    pub sm: u32,
    pub variant: Variant,
    compression: Compression,
    size: u64,
    payload: Vec<u8>,
}

#[derive(Debug, Clone)]
pub struct Fatbin {
    pub images: Vec<Image>,
    /// A hash of the images that it was read with.
    pub fingerprint: u64,
    /// All its bytes, if it holds code for link-time optimisation, which only nvlink can read.
    whole: Option<Vec<u8>>,
}

fn damaged(what: impl Into<String>) -> ReadError {
    ReadError::Fatbin(what.into())
}

impl Fatbin {
    /// How many bytes [`Fatbin::total_size`] needs.
    pub const HEADER_SIZE: usize = 16;

    /// Whether `bytes` begins as a fatbin does.
    pub fn has_magic(bytes: &[u8]) -> bool {
        u32_at(bytes, 0) == Some(MAGIC)
    }

    /// The size of the whole fatbin that begins with `header`.
    pub fn total_size(header: &[u8]) -> Result<u64, ReadError> {
        if !Self::has_magic(header) {
            return Err(damaged("wrong magic number"));
        }
        let (header_size, body_size) =
            u16_at(header, 6).zip(u64_at(header, 8)).ok_or_else(|| damaged("the header is cut short"))?;
        if usize::from(header_size) < Self::HEADER_SIZE {
            return Err(damaged("the header's size is too small"));
        }
        body_size.checked_add(header_size.into()).ok_or_else(|| damaged("impossible size"))
    }

    /// Reads the fatbin at the start of `bytes`, which may go on past its end.
    pub fn parse(bytes: &[u8]) -> Result<Self, ReadError> {
        let size = Self::total_size(bytes)?;
        let whole = slice_at(bytes, 0, size).ok_or_else(|| damaged(format!("shorter than its stated {size} bytes")))?;
        let mut rest = &whole[u16_at(whole, 6).map_or(0, usize::from)..];
        let mut images = Vec::new();
        while !rest.is_empty() {
            let (image, after) =
                Image::parse(rest).ok_or_else(|| damaged(format!("image {} is cut short", images.len() + 1)))?;
            images.push(image);
            rest = after;
        }
        let mut hasher = DefaultHasher::new();
        images.iter().for_each(|image: &Image| image.payload.hash(&mut hasher));
        let is_for_link = images.iter().any(|image| image.kind == ImageKind::Other(LINK_TIME_CODE));
        Ok(Self { images, fingerprint: hasher.finish(), whole: is_for_link.then(|| whole.to_vec()) })
    }

    /// The fatbins that an executable, library or object file registers at start-up.
    pub fn find_linked(elf: &[u8]) -> Result<Vec<Self>, ReadError> {
        let file = ElfFile64::<LittleEndian>::parse(elf)?;
        let Some(section) = file.section_by_name(".nv_fatbin") else { return Ok(Vec::new()) };
        let mut rest = section.data()?;
        let mut fatbins = Vec::new();
        // The linker pads with zeros between the fatbins of different objects.
        while let Some(start) = rest.iter().position(|&byte| byte != 0) {
            rest = &rest[start..];
            fatbins.push(Self::parse(rest)?);
            rest = &rest[Self::total_size(rest)? as usize..];
        }
        Ok(fatbins)
    }

    /// Those anywhere in a file of any format, such as an archive.
    pub fn find_all(mut bytes: &[u8]) -> Vec<Self> {
        let mut fatbins = Vec::new();
        while let Some(start) = bytes.windows(4).position(Self::has_magic) {
            let found = Self::parse(&bytes[start..]).ok().zip(Self::total_size(&bytes[start..]).ok());
            bytes = &bytes[start + found.as_ref().map_or(1, |(_, size)| *size as usize)..];
            fatbins.extend(found.map(|(fatbin, _)| fatbin));
        }
        fatbins
    }

    /// The cubin that a GPU of this SM would load: the newest of its generation that it can run.
    pub fn cubin_for(&self, sm: u32) -> Option<&Image> {
        self.newest(ImageKind::Cubin, sm)
    }

    /// The PTX that the driver would assemble for a GPU of this SM.
    pub fn ptx_for(&self, sm: u32) -> Option<&Image> {
        self.newest(ImageKind::Ptx, sm)
    }

    /// The fatbin as a file, if link-time optimisation for a GPU of this SM can use it.
    pub fn link_time_input(&self, sm: u32) -> Option<&[u8]> {
        let fits = |image: &Image| image.kind == ImageKind::Other(LINK_TIME_CODE) && image.sm <= sm;
        self.whole.as_deref().filter(|_| self.images.iter().any(fits))
    }

    fn newest(&self, kind: ImageKind, sm: u32) -> Option<&Image> {
        self.images
            .iter()
            .filter(|image| image.kind == kind && image.runs_on(sm))
            .max_by_key(|image| (image.sm, image.variant == Variant::ArchSpecific, image.variant == Variant::Family))
    }
}

impl Image {
    fn parse(entry: &[u8]) -> Option<(Self, &[u8])> {
        let header_size = u64::from(u32_at(entry, 4)?);
        if header_size < MIN_ENTRY_HEADER {
            return None;
        }
        let padded = slice_at(entry, header_size, u64_at(entry, 8)?)?;
        let flags = u64_at(entry, 40)?;
        let compression = match flags {
            _ if flags & FLAG_LZ4 != 0 => Compression::Lz4,
            _ if flags & FLAG_ZSTD != 0 => Compression::Zstd,
            _ => Compression::None,
        };
        let (payload, size) = match compression {
            Compression::None => (padded, padded.len() as u64),
            _ => (slice_at(padded, 0, u32_at(entry, 16)?.into())?, u64_at(entry, 56)?),
        };
        let image = Self {
            kind: match u16_at(entry, 0)? {
                1 => ImageKind::Ptx,
                2 => ImageKind::Cubin,
                other => ImageKind::Other(other),
            },
            sm: u32_at(entry, 28)?,
            variant: match flags {
                _ if flags & FLAG_ARCH_SPECIFIC != 0 => Variant::ArchSpecific,
                _ if flags & FLAG_FAMILY != 0 => Variant::Family,
                _ => Variant::Plain,
            },
            compression,
            size,
            payload: payload.to_vec(),
        };
        Some((image, &entry[header_size as usize + padded.len()..]))
    }

    /// Whether a GPU of this SM can run the image, directly or after assembling it.
    pub fn runs_on(&self, sm: u32) -> bool {
        match (self.kind, self.variant) {
            (ImageKind::Other(_), _) => false,
            (_, Variant::ArchSpecific) => self.sm == sm,
            (ImageKind::Ptx, Variant::Plain) => self.sm <= sm,
            _ => self.sm <= sm && self.sm / 10 == sm / 10,
        }
    }

    /// The target as compilers spell it, such as `sm_90a` or `compute_80`.
    pub fn target(&self) -> String {
        let prefix = match self.kind {
            ImageKind::Cubin => "sm",
            ImageKind::Ptx => "compute",
            ImageKind::Other(_) => "lto",
        };
        let suffix = match self.variant {
            Variant::Plain => "",
            Variant::ArchSpecific => "a",
            Variant::Family => "f",
        };
        format!("{prefix}_{}{suffix}", self.sm)
    }

    /// The decompressed bytes.
    pub fn data(&self) -> Result<Cow<'_, [u8]>, ReadError> {
        let failed = |why: &dyn std::fmt::Display| damaged(format!("cannot decompress {}: {why}", self.target()));
        let data = match self.compression {
            Compression::None => return Ok(Cow::Borrowed(&self.payload)),
            _ if self.size > MAX_IMAGE_SIZE => return Err(failed(&"impossible size")),
            Compression::Lz4 if self.size > LZ4_MAX_RATIO * self.payload.len() as u64 => {
                return Err(failed(&"impossible size"));
            }
            Compression::Lz4 => {
                lz4_flex::block::decompress(&self.payload, self.size as usize).map_err(|error| failed(&error))?
            }
            Compression::Zstd => {
                let mut data = Vec::new();
                zstd::Decoder::with_buffer(&self.payload[..])
                    .and_then(|decoder| decoder.single_frame().take(self.size + 1).read_to_end(&mut data))
                    .map_err(|error| failed(&error))?;
                data
            }
        };
        if data.len() as u64 != self.size {
            return Err(failed(&"its size is not the stated one"));
        }
        Ok(Cow::Owned(data))
    }

    /// The text of a PTX image, without its terminator and padding.
    pub fn text(&self) -> Result<String, ReadError> {
        let data = self.data()?;
        let end = data.iter().position(|&byte| byte == 0).unwrap_or(data.len());
        Ok(String::from_utf8_lossy(&data[..end]).into_owned())
    }
}
