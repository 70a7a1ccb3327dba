//! Reading device code out of the guest, which gives its address and never its size.

use cuvet_device::{Code, CudaError, LoadError, require};
use cuvet_sass::Fatbin;
use cuvet_toolchain::LinkInput;

use super::Process;
use super::handles::handled;
use crate::error::{Failure, Result};
use crate::link::Channel;

const WRAPPER_MAGIC: u32 = 0x4662_43b1;
/// The version of a wrapper that lists the objects of an `-rdc` link.
const LINKED: u32 = 2;
const LARGEST_IMAGE: u64 = 1 << 32;

/// Code that is to be assembled and linked, as the program has asked for it.
#[derive(Clone, Default)]
pub(crate) struct Jit {
    pub(crate) inputs: Vec<LinkInput>,
    /// For ptxas.
    pub(crate) flags: Vec<String>,
    /// The address and size of the buffer for a failure's messages.
    pub(crate) error_log: Option<(u64, u64)>,
}

handled!(Jit: "link", 11, INVALID_RESOURCE_HANDLE;);

/// The code behind a compiler's wrapper; `None` if there is no wrapper at this address.
pub(crate) fn read_wrapped(process: &Process, caller: &Channel, wrapper: u64) -> Result<Option<Code>> {
    let link = &process.link;
    let [magic, version]: [u32; 2] = link.read_value(caller, wrapper)?;
    if magic != WRAPPER_MAGIC {
        return Ok(None);
    }
    let read_fatbin =
        |address| Ok::<_, Failure>(Fatbin::parse(&read_image(process, caller, address)?).map_err(LoadError::from)?);
    let [_, data, objects]: [u64; 3] = link.read_value(caller, wrapper)?;
    let mut linked_from = Vec::new();
    for entry in (objects..u64::MAX).step_by(8).take_while(|_| version == LINKED && objects != 0) {
        match link.read_value(caller, entry)? {
            0 => break,
            object => linked_from.push(read_fatbin(object)?),
        }
    }
    let options = &process.session.options;
    match (Code::choose(&read_fatbin(data)?, &linked_from, options.gpu.sm, &*options.assemble), &options.link) {
        (Err(LoadError::Unlinked), Some(link)) => {
            let texts =
                linked_from.iter().filter_map(|object| object.ptx_for(options.gpu.sm)).map(|image| image.text());
            let ptx: Vec<String> = texts.collect::<Result<_, _>>().map_err(LoadError::from)?;
            let inputs: Vec<_> = ptx.iter().cloned().map(LinkInput::Ptx).collect();
            Ok(Some(Code {
                cubin: link(&inputs, &[]).map_err(LoadError::Assembly)?,
                ptx,
                assembled_at_load: true,
                ..Code::default()
            }))
        }
        (code, _) => Ok(Some(code?)),
    }
}

/// A fatbin, a cubin or a text.
pub(crate) fn read_image(process: &Process, caller: &Channel, address: u64) -> Result<Vec<u8>> {
    let link = &process.link;
    let magic: [u8; 4] = link.read_value(caller, address)?;
    let size = if Fatbin::has_magic(&magic) {
        Fatbin::total_size(&link.read_value::<[u8; Fatbin::HEADER_SIZE]>(caller, address)?).map_err(LoadError::from)?
    } else if &magic == b"\x7fELF" {
        crate::origins::cubin_size(&link.read_value(caller, address)?)
    } else {
        return Ok(link.read_text(caller, address)?.into_bytes());
    };
    require!(size <= LARGEST_IMAGE, INVALID_IMAGE, "the device code is said to have {size} bytes");
    let mut bytes = vec![0; size as usize];
    link.read(Some(caller), address, &mut bytes)?;
    Ok(bytes)
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        let code = match error {
            LoadError::NoImage { .. } => CudaError::NO_KERNEL_IMAGE_FOR_DEVICE,
            LoadError::Assembly(_) => CudaError::INVALID_PTX,
            LoadError::Memory(_) => return Self::exhausted(error),
            LoadError::Unreadable(cuvet_sass::ReadError::Unsupported(what)) => return Self::Unsupported(what.clone()),
            LoadError::LinkTimeCode | LoadError::Unlinked | LoadError::Unreadable(_) => {
                return Self::Unsupported(error.to_string());
            }
        };
        code.because(error.to_string()).into()
    }
}
